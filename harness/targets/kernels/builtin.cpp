// The reference engine's ops behind the interface of a plugin.
#include <algorithm>
#include <map>
#include <numeric>

#include "engine/numerics/reduce.h"
#include "engine/routing/gate.h"
#include "harness/targets/kernels/kernel.h"

namespace cobatch::kernel {
namespace {

Rows rows_of(const Tensor& tensor) { return {tensor.as<float>(), tensor.dims[0], tensor.row_size()}; }

// `ids` and `gates` are [rows][top_k].
Dispatch make_dispatch(const int32_t* ids, ConstRows gates, size_t experts) {
  Dispatch dispatch;
  dispatch.expert_start.assign(experts + 1, 0);
  dispatch.source.resize(gates.count * gates.width);
  for (size_t i = 0; i < dispatch.slots(); ++i) ++dispatch.expert_start[ids[i] + 1];
  std::partial_sum(dispatch.expert_start.begin(), dispatch.expert_start.end(), dispatch.expert_start.begin());
  std::vector<uint32_t> next = dispatch.expert_start;
  dispatch.token_start = {0};
  for (uint32_t row = 0; row < gates.count; ++row) {
    for (const float gate : gates[row]) {
      const uint32_t expert = *ids++;
      dispatch.source[next[expert]] = row;
      dispatch.uses.push_back({expert, next[expert]++, gate});
    }
    std::ranges::sort(std::span(dispatch.uses).last(gates.width), {}, &Dispatch::Use::expert);
    dispatch.token_start.push_back(dispatch.uses.size());
  }
  return dispatch;
}

void choose_top_k(ConstRows logits, int32_t* ids, Rows gates) {
  Ranker ranker({.top_k = gates.width}, {});
  for (size_t row = 0; row < logits.count; ++row) {
    float* gate = gates[row].data();
    for (const uint32_t expert : ranker.rank(logits[row], gates.width)) {
      *ids++ = static_cast<int32_t>(expert);
      *gate++ = ranker.scores()[expert];
    }
  }
}

class Builtin final : public Kernel {
 public:
  Builtin(KernelMode mode, Isa isa) : mode_(mode), isa_(isa) { require_isa(isa); }

  Description describe() const override {
    return {.name = std::string(name_of(mode_)),
            .versions = fmt::format("numerics {}, {}", kNumericsVersion, name_of(isa_)),
            .device = cpu_name(),
            .ops = {Op::kMatmul, Op::kGroupedMatmul, Op::kMoe, Op::kRmsNorm, Op::kAddRmsNorm, Op::kSoftmax,
                    Op::kAttention, Op::kTopK, Op::kCombine},
            .dtypes = {Dtype::kF32},
            .precision = Dtype::kBf16,
            .takes_threads = true};
  }

  double run(const Call& call) override {
    if (std::exchange(threads_, call.threads) != call.threads)
      ops_ = make_cpu_ops(isa_, mode_, Team(threads_, true));
    if (std::exchange(weights_id_, call.weights_id) != call.weights_id) packed_.clear();
    return seconds_of([&] { compute(call.op, call.tensors, call.scalar); });
  }

 private:
  void compute(Op op, const std::vector<Tensor>& t, float scalar) {
    const ConstRows x = rows_of(t[0]);
    const Rows last = rows_of(t.back());
    switch (op) {
      case Op::kMatmul:
        ops_->matmul(x, packed(t[1]), {}, last);
        break;
      case Op::kGroupedMatmul:
        grouped_matmul(t);
        break;
      case Op::kMoe:
        moe(t);
        break;
      case Op::kRmsNorm:
        ops_->rms_norm(x, {t[1].as<float>(), x.width}, scalar, last);
        break;
      case Op::kAddRmsNorm:
        std::copy_n(t[1].at(0), t[1].bytes(), t[4].at(0));
        ops_->add(x, 1.0F, last);
        ops_->rms_norm(last, {t[2].as<float>(), x.width}, scalar, rows_of(t[3]));
        break;
      case Op::kSoftmax:
        std::copy_n(t[0].at(0), t[0].bytes(), t[1].at(0));
        for (size_t row = 0; row < x.count; ++row) softmax(last[row]);
        break;
      case Op::kAttention:
        attention(t, scalar);
        break;
      case Op::kTopK:
        choose_top_k(x, t[1].as<int32_t>(), last);
        break;
      case Op::kCombine:
        combine(t);
        break;
      case Op::kRowwise:
        throw Declined();
    }
  }

  const Matrix& packed(const Tensor& weights) {
    std::unique_ptr<Matrix>& matrix = packed_[weights.name];
    if (matrix) return *matrix;
    const Shape& dims = weights.dims;
    const MatrixShape shape{dims[dims.size() - 2], dims.back(), dims.size() == 3 ? dims[0] : 1};
    matrix = ops_->pack({shape, [&](size_t index, size_t first_output, std::span<Bf16> rows) {
                           const float* values =
                               weights.as<float>() + (index * shape.outputs + first_output) * shape.inputs;
                           for (Bf16& operand : rows) operand = to_operand(*values++);
                         }});
    return *matrix;
  }

  void grouped_matmul(const std::vector<Tensor>& t) {
    Dispatch dispatch;
    dispatch.expert_start.assign(t[2].as<int32_t>(), t[2].as<int32_t>() + t[2].dims[0]);
    dispatch.source.resize(t[0].dims[0]);
    ops_->expert_matmul(rows_of(t[0]), ExpertInput::kSlots, dispatch, packed(t[1]), {}, rows_of(t[3]));
  }

  void moe(const std::vector<Tensor>& t) {
    const Dispatch dispatch = make_dispatch(t[3].as<int32_t>(), rows_of(t[4]), t[1].dims[0]);
    const size_t hidden = t[2].dims[1];
    const size_t width = t[2].dims[2];
    work_.resize(dispatch.slots() * (3 * width + hidden));
    const Rows all{work_.data(), dispatch.slots(), 3 * width + hidden};
    const Rows up = all.columns(0, 2 * width);
    const Rows activated = all.columns(2 * width, width);
    const Rows down = all.columns(3 * width, hidden);
    ops_->expert_matmul(rows_of(t[0]), ExpertInput::kTokens, dispatch, packed(t[1]), {}, up);
    ops_->activate(Activation::kSilu, up, activated);
    ops_->expert_matmul(activated, ExpertInput::kSlots, dispatch, packed(t[2]), {}, down);
    ops_->combine(down, dispatch, {}, {}, rows_of(t[5]));
  }

  void combine(const std::vector<Tensor>& t) {
    const uint32_t top_k = t[1].dims[1];
    const uint32_t slots = t[1].dims[0] * top_k;
    Dispatch dispatch;
    for (uint32_t slot = 0; slot < slots; ++slot)
      dispatch.uses.push_back({slot % top_k, slot, t[1].as<float>()[slot]});
    for (uint32_t slot = 0; slot <= slots; slot += top_k) dispatch.token_start.push_back(slot);
    ops_->combine({t[0].as<float>(), slots, t[0].dims[2]}, dispatch, {}, {}, rows_of(t[2]));
  }

  void attention(const std::vector<Tensor>& t, float scale) {
    const KvShape shape{t[1].dims[1], t[1].dims[2]};
    if (shape.head_dim % 2 != 0) throw Declined();
    const size_t sequences = t[3].dims[0] - 1;
    std::vector<uint32_t> pages(t[1].dims[0] / shape.page_size + sequences);
    std::iota(pages.begin(), pages.end(), 0);
    cache_.resize(pages.size() * shape.page_values());
    const auto* query_starts = t[3].as<uint32_t>();
    const auto* key_starts = t[4].as<uint32_t>();
    std::vector<Segment> stored;
    std::vector<Segment> asked;
    for (size_t i = 0, page = 0; i < sequences; ++i) {
      const size_t keys = key_starts[i + 1] - key_starts[i];
      const size_t queries = query_starts[i + 1] - query_starts[i];
      const auto table = std::span(pages).subspan(page, ceil_div(keys, shape.page_size));
      page += table.size();
      stored.push_back({i, key_starts[i], keys, 0, table});
      asked.push_back({i, query_starts[i], queries, keys - queries, table});
    }
    ops_->store_kv(rows_of(t[1]), rows_of(t[2]), stored, {shape, cache_.data()});
    ops_->attention(rows_of(t[0]), asked, {shape, cache_.data()}, {scale}, rows_of(t[5]));
  }

  KernelMode mode_;
  Isa isa_;
  size_t threads_ = 0;
  std::unique_ptr<Ops> ops_;
  uint64_t weights_id_ = 0;
  std::map<std::string, std::unique_ptr<Matrix>> packed_;
  std::vector<float> work_;
  std::vector<Bf16> cache_;
};

}  // namespace

std::unique_ptr<Kernel> open_builtin(KernelMode mode, Isa isa) {
  return std::make_unique<Builtin>(mode, isa);
}

}  // namespace cobatch::kernel
