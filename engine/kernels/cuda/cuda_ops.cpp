#include "engine/kernels/cuda/cuda_ops.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/kernels/cuda/paged_attention.h"
#include "engine/kernels/cuda/products.h"

namespace cobatch::cuda {
namespace {

// Whole warps, for a block whose threads should each take a few of `items`.
size_t threads_for(size_t items) {
  return std::min<size_t>(round_up(ceil_div(items, 4), kWarp), kBlockThreads);
}

class CudaOps final : public Ops, DeviceLink {
 public:
  CudaOps(KernelMode mode, std::unique_ptr<Ops> host, Team team)
      : mode_(mode), host_(std::move(host)), team_(team), queue_(device()) {}

  DeviceLink* link() override { return this; }
  Buffer allocate(size_t bytes) override { return queue_.device().allocate(bytes); }
  std::unique_ptr<Matrix> pack(const MatrixSource& source) override {
    return std::make_unique<DeviceMatrix>(source, queue_, team_);
  }
  size_t threads_used() const override { return host_->threads_used(); }

  void embed(const Matrix& table, std::span<const Token> tokens, float scale, Rows y) override {
    queue_.for_each_value(Embed{DeviceMatrix::of(table).packed(), tokens_.of(queue_, tokens), scale, y});
  }

  void matmul(ConstRows x, const Matrix& weights, std::span<const float> bias, Rows y) override {
    const uint32_t starts[] = {0, static_cast<uint32_t>(y.count)};
    multiply({.x = x, .y = y}, weights, bias, starts);
  }

  void expert_matmul(ConstRows x, ExpertInput input, const Dispatch& dispatch, const Matrix& weights,
                     std::span<const float> bias, Rows y) override {
    const Dispatch::Tables tables = tables_of(dispatch);
    const uint32_t* source = input == ExpertInput::kTokens ? tables.source : nullptr;
    multiply({.x = x, .source = source, .starts = tables.expert_start, .y = y}, weights, bias,
             dispatch.expert_start);
  }

  void rms_norm(ConstRows x, std::span<const float> weight, float epsilon, Rows y) override {
    queue_.launch({y.count * (y.width / weight.size()), threads_for(weight.size()), sizeof(float)},
                  RmsNorm{x, weight, epsilon, y});
  }

  void rope(Rows x, ConstRows angles) override {
    queue_.for_each_value(Turn{x, angles, x.columns(0, x.width / 2)});
  }

  void store_kv(ConstRows keys, ConstRows values, std::span<const Segment> segments,
                const KvPages& cache) override {
    attention_.store(keys, values, segments, cache);
  }

  void load_kv(const KvPages& cache, const Segment& segment, size_t position, std::span<Bf16> out) override {
    const RowsOf<const Bf16> entry = attention_.fetch(cache, segment, position, 1);
    wait();
    std::ranges::copy(entry[0], out.begin());
  }

  void attention(ConstRows queries, std::span<const Segment> segments, const KvPages& cache,
                 const AttentionRule& rule, Rows y) override {
    attention_.attend(queries, segments, cache, rule, key_block(mode_, queries.count), y);
  }

  void activate(Activation activation, ConstRows x, Rows y) override {
    queue_.for_each_value(Activate{activation, x, y});
  }
  void combine(ConstRows slots, const Dispatch& dispatch, ConstRows shared, ConstRows shared_gate,
               Rows y) override {
    queue_.for_each_value(Combine{slots, tables_of(dispatch), shared, shared_gate, y});
  }
  void add(ConstRows x, float scale, Rows y) override { queue_.for_each_value(Add{x, scale, y}); }
  void scale(Scaling scaling, Rows x, float by) override { queue_.for_each_value(Scale{scaling, by, x}); }

 private:
  Ops& host() override { return *host_; }

  void check_fits(std::string_view what, double bytes) override {
    const auto free = static_cast<double>(queue_.device().free_bytes());
    if (bytes <= free) return;
    throw RunError("{} would take {:.1f} GB of device memory, and {} has {:.1f} GB free", what, bytes / 1e9,
                   queue_.device().name(), free / 1e9);
  }

  void upload(std::span<const std::byte> from, void* to) override { queue_.upload(from, to); }
  ConstRows fetch(ConstRows rows) override { return queue_.fetch(rows); }

  ConstRows fetch_uses(ConstRows slots, const Dispatch& dispatch, size_t first_use, size_t uses) override {
    const Rows gathered{queue_.reserve<float>(gathered_, uses * slots.width), uses, slots.width};
    queue_.for_each_value(GatherUses{slots, tables_of(dispatch).uses + first_use, gathered});
    return fetch(gathered);
  }

  RowsOf<const Bf16> fetch_kv(const KvPages& cache, const Segment& segment) override {
    return attention_.fetch(cache, segment, 0, segment.cached + segment.rows);
  }

  // cuBLAS needs each expert's number of rows on the host.
  bool can_route(size_t experts) const override {
    return mode_ == KernelMode::kInvariant && experts <= ChooseExperts::kMaxExperts;
  }

  Routed route(const Gate& gate, ConstRows logits, std::span<const float> bias,
               std::span<const float> expert_scales, Dispatch& dispatch) override {
    const size_t tokens = logits.count;
    const size_t experts = logits.width;
    const size_t slots = tokens * gate.top_k;
    Bid* bids = queue_.reserve<Bid>(bids_, slots);
    auto* uses = queue_.reserve<Dispatch::Use>(routed_uses_, slots);
    auto* expert_start = queue_.reserve<uint32_t>(routed_indices_, (experts + 1) + (tokens + 1) + slots);
    uint32_t* token_start = expert_start + experts + 1;
    uint32_t* source = token_start + tokens + 1;
    queue_.launch({tokens, kWarp, ChooseExperts::shared_bytes(experts, gate.groups)},
                  ChooseExperts{gate, logits, bias, expert_scales, bids});
    queue_.launch({experts, threads_for(slots + 1), 2 * kBlockThreads / kWarp * sizeof(uint32_t)},
                  AssignSlots{{bids, slots}, gate.top_k, experts, expert_start, source, token_start, uses});
    dispatch.assign_resident({expert_start, source, token_start, uses}, tokens, gate.top_k);
    return {queue_.fetch<Bid>({bids, tokens, gate.top_k}),
            queue_.fetch<Dispatch::Use>({uses, tokens, gate.top_k})};
  }

  void wait() override { queue_.wait(); }
  void recycle() override { queue_.recycle(); }
  size_t staged_bytes() const override { return queue_.staged_bytes(); }

  Dispatch::Tables tables_of(const Dispatch& dispatch) {
    if (dispatch.resident) return *dispatch.resident;
    return {expert_start_.of<uint32_t>(queue_, dispatch.expert_start),
            source_.of<uint32_t>(queue_, dispatch.source),
            token_start_.of<uint32_t>(queue_, dispatch.token_start),
            uses_.of<Dispatch::Use>(queue_, dispatch.uses)};
  }

  void multiply(Product product, const Matrix& weights, std::span<const float> bias,
                std::span<const uint32_t> host_starts) {
    if (product.y.count == 0) return;
    const DeviceMatrix& matrix = DeviceMatrix::of(weights);
    product.weights = matrix.packed();
    product.bias = bias.empty() ? nullptr : bias.data();
    if (mode_ == KernelMode::kAdaptive) {
      products_.multiply_by_library(product, matrix, host_starts);
    } else {
      products_.multiply(product);
    }
  }

  KernelMode mode_;
  std::unique_ptr<Ops> host_;
  Team team_;
  Queue queue_;
  Products products_{queue_};
  PagedAttention attention_{queue_};
  Mirror tokens_;
  Mirror expert_start_;
  Mirror source_;
  Mirror token_start_;
  Mirror uses_;
  Buffer bids_;
  Buffer routed_uses_;
  Buffer routed_indices_;
  Buffer gathered_;
};

}  // namespace
}  // namespace cobatch::cuda

std::unique_ptr<cobatch::Ops> cobatch::make_cuda_ops(KernelMode mode, std::unique_ptr<Ops> host, Team team) {
  return std::make_unique<cuda::CudaOps>(mode, std::move(host), team);
}
