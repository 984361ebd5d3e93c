// The ops that are plain sums of products: matmul, grouped_matmul and combine.
#include <algorithm>
#include <map>

#include "harness/checks/kernel/problem.h"

namespace cobatch::kernel {
namespace {

// About half of the outputs cancel. The others show what cancelling hides, such as a change of precision.
class Matmul : public Problem {
 public:
  Matmul(Call call, const Shape& shape)
      : Problem(std::move(call), {.cost = shape[0] * shape[1],
                                  .terms = shape[0],
                                  .witnesses = std::max<size_t>(4, 64 / shape[1]),
                                  .has_products = true,
                                  .has_experts = shape.size() == 3}),
        inputs_(shape[0]),
        outputs_(shape[1]),
        pairing_(inputs_) {}

  void fill_weights(const std::vector<Tensor>& tensors) const override {
    const Tensor& w = tensors[1];
    std::vector<float> values(inputs_);
    for (size_t row = 0; row < w.dims[0] * w.row_size() / inputs_; ++row) {
      const Random random = Random(0).fork("w").fork(row);
      draw_wide(random, -7, 0, values);
      if (row % outputs_ == 0 || random.fork("kind").below(0, 2) == 0) pairing_.make_equal(values);
      w.write(row * inputs_, values);
    }
  }

  std::vector<Exact> expect(const Call& call, size_t row) const override {
    const std::vector<float> x = call.tensors[0].row(row);
    const size_t first = first_weight(call, row);
    std::vector<Exact> y(outputs_);
    for (size_t i = 0; i < outputs_; ++i)
      y[i] = exact_dot(x, call.tensors[1].read(first + i * inputs_, inputs_));
    return y;
  }

  std::optional<SumLayout> sum_layout(const Call& call, size_t row) const override {
    return SumLayout{0, 1, first_weight(call, row), inputs_, 1};
  }

 protected:
  virtual size_t first_weight(const Call&, size_t) const { return 0; }

  void draw_row(size_t, size_t id, Random random, std::span<float> values) const override {
    draw_wide(random, -5, 2, values);
    if (!is_plain(id)) pairing_.make_opposite(values);
  }

 private:
  size_t inputs_;
  size_t outputs_;
  Pairing pairing_;
};

class GroupedMatmul final : public Matmul {
 public:
  using Matmul::Matmul;

  void lay_out(std::vector<Member>& members, Stage& stage) override {
    const size_t experts = blank_call().tensors[1].dims[0];
    // Ids go to experts in twos, so that a watched row shares its expert with a neighbour.
    const auto expert_of = [=](const Member& member) -> size_t {
      if (member.route == Member::Route::kCrowded) return experts / 2;
      if (member.route == Member::Route::kSpread) return member.id / 2 % experts;
      return (experts / 2 + 1 + member.id % (experts - 1)) % experts;
    };
    std::multimap<size_t, Member> sorted;
    for (const Member& member : members) sorted.emplace(expert_of(member), member);
    std::ranges::transform(sorted, members.begin(), [](const auto& entry) { return entry.second; });
    lay_rows(0, members, stage);
    auto* starts = stage.place(2, experts + 1).as<int32_t>();
    starts[0] = 0;
    for (size_t i = 0; i < experts; ++i) starts[i + 1] = starts[i] + static_cast<int32_t>(sorted.count(i));
  }

 private:
  size_t first_weight(const Call& call, size_t row) const override {
    const auto* ends = call.tensors[2].as<uint32_t>() + 1;
    return (std::upper_bound(ends, ends + call.tensors[1].dims[0], row) - ends) * call.tensors[1].row_size();
  }
};

// Under equal gates, two large terms of each sum cancel, and what is left of the others depends on the order.
class Combine final : public Problem {
 public:
  Combine(Call call, size_t width, size_t top_k)
      : Problem(std::move(call), {.cost = 32 * width * top_k, .terms = top_k, .witnesses = 8}),
        width_(width),
        top_k_(top_k) {}

  std::vector<Exact> expect(const Call& call, size_t row) const override {
    const std::vector<float> x = call.tensors[0].row(row);
    const std::vector<float> gates = call.tensors[1].row(row);
    std::vector<float> terms(top_k_);
    std::vector<Exact> y(width_);
    for (size_t i = 0; i < width_; ++i) {
      for (size_t term = 0; term < top_k_; ++term) terms[term] = x[term * width_ + i];
      y[i] = exact_dot(terms, gates);
    }
    return y;
  }

  std::optional<SumLayout> sum_layout(const Call&, size_t row) const override {
    return SumLayout{1, 0, row * top_k_ * width_, 1, width_};
  }

 private:
  void draw_row(size_t tensor, size_t id, Random random, std::span<float> values) const override {
    if (tensor == 1) {
      for (size_t i = 0; i < top_k_; ++i) values[i] = random.unit(is_plain(id) ? i : 0);
      return;
    }
    draw_wide(random, -10, 0, values);
    const Random places = random.fork("places");
    for (size_t i = 0; !is_plain(id) && top_k_ > 1 && i < width_; i += 2) {
      const size_t one = places.below(i, top_k_);
      const size_t other = (one + 1 + places.below(i + 1, top_k_ - 1)) % top_k_;
      values[one * width_ + i] = 0x1p13F * (1 + places.unit(i));
      values[other * width_ + i] = -values[one * width_ + i];
    }
  }

  size_t width_;
  size_t top_k_;
};

}  // namespace

std::unique_ptr<Problem> make_product(Op op, Dtype dtype, const Shape& shape) {
  if (op == Op::kCombine) {
    return std::make_unique<Combine>(Call{op,
                                          dtype,
                                          {{"x", Role::kInput, dtype, {0, shape[1], shape[0]}},
                                           {"gates", Role::kInput, Dtype::kF32, {0, shape[1]}},
                                           {"y", Role::kOutput, dtype, {0, shape[0]}}}},
                                     shape[0], shape[1]);
  }
  const Tensor x{"x", Role::kInput, dtype, {0, shape[0]}};
  const Tensor y{"y", Role::kOutput, dtype, {0, shape[1]}};
  if (op == Op::kMatmul)
    return std::make_unique<Matmul>(
        Call{op, dtype, {x, {"w", Role::kWeights, dtype, {shape[1], shape[0]}}, y}}, shape);
  const Tensor w{"w", Role::kWeights, dtype, {shape[2], shape[1], shape[0]}};
  return std::make_unique<GroupedMatmul>(
      Call{op, dtype, {x, w, {"starts", Role::kInput, Dtype::kI32, {0}}, y}}, shape);
}

}  // namespace cobatch::kernel
