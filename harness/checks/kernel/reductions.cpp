// The ops with one sum of positive terms for each row, and functions that are only known to be row-wise. A
// single sum often survives a change of order, so these need many witnesses.
#include <algorithm>
#include <cmath>

#include "harness/checks/kernel/problem.h"

namespace cobatch::kernel {
namespace {

Problem::Traits reduction_traits(const Call& call, size_t width) {
  return {.cost = 64 * width, .terms = width, .witnesses = call.dtype == Dtype::kF32 ? 64U : 256U};
}

std::vector<Exact> exact_softmax(const std::vector<float>& logits) {
  const double most = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - most);
  std::vector<Exact> shares(logits.size());
  for (size_t i = 0; i < logits.size(); ++i) {
    const double share = std::exp(logits[i] - most) / sum;
    shares[i] = {share, share * (1 + (most - logits[i]) / 8)};  // the exponent's error grows with its size
  }
  return shares;
}

class Norm final : public Problem {
 public:
  Norm(const Call& call, size_t width)
      : Problem(call, reduction_traits(call, width)), adds_(call.op == Op::kAddRmsNorm) {}

  void fill_weights(const std::vector<Tensor>& tensors) const override {
    std::vector<float> weight(traits().terms);
    draw_wide(Random(0).fork("weight"), -1, 0, weight);
    tensors[adds_ ? 2 : 1].write(0, weight);
  }

  std::vector<Exact> expect(const Call& call, size_t row) const override {
    const std::vector<float> x = call.tensors[0].row(row);
    const std::vector<float> residual = adds_ ? call.tensors[1].row(row) : std::vector<float>(x.size());
    const std::vector<float> weight = call.tensors[adds_ ? 2 : 1].read(0, x.size());
    std::vector<Exact> y(2 * x.size());
    const std::span<Exact> sums = std::span(y).last(x.size());
    double squares = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      sums[i].value = static_cast<double>(x[i]) + residual[i];
      squares += sums[i].value * sums[i].value;
    }
    for (size_t i = 0; i < x.size(); ++i) {
      y[i].value =
          sums[i].value / std::sqrt(squares / static_cast<double>(x.size()) + call.scalar) * weight[i];
      y[i].spread = std::abs(y[i].value);
    }
    if (!adds_) y.resize(x.size());
    return y;
  }

 private:
  void draw_row(size_t tensor, size_t id, Random random, std::span<float> values) const override {
    if (id % 2 == 1) {
      draw_wide(random, -5, 2, values);
    } else if (tensor == 0) {
      draw_spike(random, values);
    } else {
      draw_wide(random, -14, -14, values);
    }
  }

  bool adds_;
};

class Softmax final : public Problem {
 public:
  Softmax(const Call& call, size_t width) : Problem(call, reduction_traits(call, width)) {}

  std::vector<Exact> expect(const Call& call, size_t row) const override {
    return exact_softmax(call.tensors[0].row(row));
  }

 private:
  // As draw_spike: exp(-16.7) is just under 2^-24. Three lesser spikes give each row a sum of its own, or the
  // few logits that 16 bits can hold would make the same few quotients in every row.
  void draw_row(size_t, size_t id, Random random, std::span<float> values) const override {
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = id % 2 == 1 ? 8 * random.unit(i) - 4 : random.unit(i) - 0.7F;
    if (id % 2 == 1) return;
    const Random spikes = random.fork("spikes");
    for (const size_t i : {1, 2, 3}) values[spikes.below(i, values.size())] = 15.75F - 4 * spikes.unit(i + 3);
    values[spikes.below(0, values.size() / 8 + 1)] = 17;
  }
};

class TopK final : public Problem {
 public:
  TopK(const Call& call, size_t experts) : Problem(call, reduction_traits(call, experts)) {}

  // Any order and any choice among ties is right, so the kernel's own ids are judged.
  std::vector<Exact> expect(const Call& call, size_t row) const override {
    const std::vector<float> logits = call.tensors[0].row(row);
    const std::vector<Exact> shares = exact_softmax(logits);
    const size_t top_k = call.tensors[1].row_size();
    const auto* ids = call.tensors[1].as<uint32_t>() + row * top_k;
    std::vector<uint32_t> open(logits.size());
    std::iota(open.begin(), open.end(), 0);
    const auto rank = [&](uint32_t id) { return std::pair(-logits[id], std::find(ids, ids + top_k, id)); };
    std::ranges::sort(open, {}, rank);
    open.resize(top_k);
    std::vector<Exact> y(2 * top_k);
    for (size_t i = 0; i < top_k; ++i) {
      auto right = std::ranges::find(open, ids[i]);
      if (right == open.end()) right = open.begin();
      y[i].value = *right;
      y[top_k + i] = shares[*right];
      open.erase(right);
    }
    return y;
  }

 private:
  // Half of the rows have three levels, so that they tie at the cut.
  void draw_row(size_t, size_t id, Random random, std::span<float> values) const override {
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = id % 2 == 0 ? static_cast<float>(random.below(i, 3)) : 8 * random.unit(i) - 4;
  }
};

class Rowwise final : public Problem {
 public:
  Rowwise(const Call& call, size_t width, const std::vector<RowwiseArray>& arrays)
      : Problem(call, {.cost = 128 * width, .witnesses = call.dtype == Dtype::kF32 ? 32U : 256U}) {
    for (size_t i = 0; i < arrays.size(); ++i) set_pool(i, arrays[i].rows);
  }

  std::vector<Exact> expect(const Call&, size_t) const override { return {}; }

 private:
  void draw_row(size_t, size_t id, Random random, std::span<float> values) const override {
    if (id % 4 == 2) {
      draw_spike(random, values);
    } else {
      draw_wide(random, -4, 1, values);
    }
  }
};

}  // namespace

std::unique_ptr<Problem> make_reduction(Op op, Dtype dtype, const Shape& shape) {
  constexpr float kEpsilon = 1e-6F;
  const size_t width = shape[0];
  const auto rows = [=](const char* name, Role role) { return Tensor{name, role, dtype, {0, width}}; };
  const Tensor x = rows("x", Role::kInput);
  const Tensor y = rows("y", Role::kOutput);
  const Tensor weight{"weight", Role::kWeights, dtype, {width}};
  if (op == Op::kSoftmax) return std::make_unique<Softmax>(Call{op, dtype, {x, y}}, width);
  if (op == Op::kRmsNorm) return std::make_unique<Norm>(Call{op, dtype, {x, weight, y}, kEpsilon}, width);
  if (op == Op::kAddRmsNorm) {
    return std::make_unique<Norm>(
        Call{op, dtype, {x, rows("residual", Role::kInput), weight, y, rows("sum", Role::kOutput)}, kEpsilon},
        width);
  }
  return std::make_unique<TopK>(Call{op,
                                     dtype,
                                     {rows("logits", Role::kInput),
                                      {"ids", Role::kOutput, Dtype::kI32, {0, shape[1]}},
                                      {"gates", Role::kOutput, Dtype::kF32, {0, shape[1]}}}},
                                width);
}

std::unique_ptr<Problem> make_rowwise(Dtype dtype, const std::vector<RowwiseArray>& arrays) {
  Call call{Op::kRowwise, dtype, {}};
  size_t width = 0;
  size_t outputs = 0;
  for (const RowwiseArray& array : arrays) {
    const std::string name = array.role == Role::kOutput ? fmt::format("output{}", outputs++)
                                                         : fmt::format("input{}", call.tensors.size());
    call.tensors.push_back({name, array.role, array.dtype, {0, array.width}});
    width = std::max(width, array.width);
  }
  return std::make_unique<Rowwise>(call, width, arrays);
}

}  // namespace cobatch::kernel
