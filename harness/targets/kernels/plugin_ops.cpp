#include "harness/targets/kernels/plugin_ops.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "engine/kernels/forwarding_ops.h"
#include "engine/kernels/host/panels.h"
#include "engine/numerics/math.h"
#include "harness/targets/kernels/kernel.h"

namespace cobatch::kernel {
namespace {

// A tensor with memory of its own, which starts as zeros.
struct Owned : Tensor {
  Owned(Role its_role, Dtype its_dtype, Shape its_dims)
      : Tensor{"", its_role, its_dtype, std::move(its_dims)} {
    owner = std::make_shared<Buffer>(host_buffer(bytes()));
    memory = {owner->as<std::byte>(), bytes()};
    std::ranges::fill(memory, std::byte{});
  }

  void write_rows(ConstRows rows) const {
    for (size_t row = 0; row < rows.count; ++row) write(row * rows.width, rows[row]);
  }
  void read_rows(Rows rows, size_t first = 0) const {
    for (size_t row = 0; row < rows.count; ++row) load(at((first + row) * rows.width), dtype, rows[row]);
  }

  uint64_t id = new_weights_id();
};

// Shared by all engines of one row of the table, which may run at the same time.
class Guest {
 public:
  explicit Guest(const std::string& path)
      : kernel_(open_plugin(path)),
        description_(kernel_->describe()),
        scratch_(Role::kScratch, Dtype::kBytes, {description_.scratch_bytes}) {}

  bool has(Op op) const { return std::ranges::count(description_.ops, op) > 0; }
  Dtype dtype() const { return description_.dtypes.front(); }

  const Owned& unpacked(const Matrix& matrix, bool stacked) {
    const std::scoped_lock lock(mutex_);
    const MatrixShape shape = matrix.shape();
    const auto [entry, is_new] = weights_.try_emplace(
        &matrix, Role::kWeights, dtype(),
        stacked ? Shape{shape.stack, shape.outputs, shape.inputs} : Shape{shape.outputs, shape.inputs});
    std::vector<float> row(shape.inputs);
    for (size_t i = 0; is_new && i < shape.stack * shape.outputs; ++i) {
      PanelMatrix::of(matrix).unpack_row(i / shape.outputs, i % shape.outputs, row);
      entry->second.write(i * shape.inputs, row);
    }
    return entry->second;
  }

  void run(Op op, std::vector<Tensor> tensors, float scalar = 0, uint64_t weights_id = new_weights_id()) {
    if (tensors[0].dims[0] == 0) return;
    if (description_.scratch_bytes > 0) tensors.push_back(scratch_);
    const Call call{op, dtype(), std::move(tensors), scalar, 1, weights_id};
    const std::scoped_lock lock(mutex_);
    try {
      kernel_->run(call);
    } catch (const Declined&) {
      throw RunError("{} declined the engine's {} of {} into {}", description_.name, name_of(op),
                     shape_text(call.tensors[0].dims), shape_text(call.tensors[1].dims));
    }
  }

 private:
  std::unique_ptr<Kernel> kernel_;
  Description description_;
  Owned scratch_;
  std::mutex mutex_;
  std::map<const Matrix*, Owned> weights_;
};

class PluginOps final : public ForwardingOps {
 public:
  PluginOps(std::unique_ptr<Ops> inner, std::shared_ptr<Guest> guest)
      : ForwardingOps(std::move(inner)), guest_(std::move(guest)), dtype_(guest_->dtype()) {}

  void matmul(ConstRows x, const Matrix& weights, std::span<const float> bias, Rows y) override {
    if (!guest_->has(Op::kMatmul)) {
      ForwardingOps::matmul(x, weights, bias, y);
      return;
    }
    const Owned in(Role::kInput, dtype_, {x.count, x.width});
    const Owned out(Role::kOutput, dtype_, {y.count, y.width});
    const Owned& w = guest_->unpacked(weights, false);
    in.write_rows(x);
    guest_->run(Op::kMatmul, {in, w, out}, 0, w.id);
    out.read_rows(y);
    if (!bias.empty()) add({bias.data(), y.count, y.width, 0}, 1.0F, y);
  }

  void expert_matmul(ConstRows x, ExpertInput input, const Dispatch& dispatch, const Matrix& weights,
                     std::span<const float> bias, Rows y) override {
    if (!guest_->has(Op::kGroupedMatmul)) {
      ForwardingOps::expert_matmul(x, input, dispatch, weights, bias, y);
      return;
    }
    const Owned in(Role::kInput, dtype_, {dispatch.slots(), x.width});
    const Owned starts(Role::kInput, Dtype::kI32, {dispatch.expert_start.size()});
    const Owned out(Role::kOutput, dtype_, {y.count, y.width});
    const Owned& w = guest_->unpacked(weights, true);
    for (size_t slot = 0; slot < dispatch.slots(); ++slot)
      in.write(slot * x.width, x[input == ExpertInput::kTokens ? dispatch.source[slot] : slot]);
    std::ranges::copy(dispatch.expert_start, starts.as<uint32_t>());
    guest_->run(Op::kGroupedMatmul, {in, w, starts, out}, 0, w.id);
    out.read_rows(y);
    add_expert_bias(*this, dispatch, bias, y);
  }

  void rms_norm(ConstRows x, std::span<const float> weight, float epsilon, Rows y) override {
    if (!guest_->has(Op::kRmsNorm)) {
      ForwardingOps::rms_norm(x, weight, epsilon, y);
      return;
    }
    const Owned in(Role::kInput, dtype_, {x.count * x.width / weight.size(), weight.size()});
    const Owned w(Role::kWeights, dtype_, {weight.size()});
    const Owned out(Role::kOutput, dtype_, in.dims);
    in.write_rows(x);
    w.write(0, weight);
    guest_->run(Op::kRmsNorm, {in, w, out}, epsilon);
    out.read_rows(y);
  }

  void attention(ConstRows queries, std::span<const Segment> segments, const KvPages& cache,
                 const AttentionRule& rule, Rows y) override {
    if (!guest_->has(Op::kAttention)) {
      ForwardingOps::attention(queries, segments, cache, rule, y);
      return;
    }
    if (!rule.is_plain() || cache.shape.latent > 0)
      throw RunError(
          "a plugin's attention knows no windows, chunks, sinks or latent values, and this model has them");
    const Owned query_starts(Role::kInput, Dtype::kI32, {segments.size() + 1});
    const Owned key_starts(Role::kInput, Dtype::kI32, query_starts.dims);
    auto* first_query = query_starts.as<uint32_t>();
    auto* first_key = key_starts.as<uint32_t>();
    for (size_t i = 0; i < segments.size(); ++i) {
      first_query[i + 1] = first_query[i] + segments[i].rows;
      first_key[i + 1] = first_key[i] + segments[i].cached + segments[i].rows;
    }
    const KvShape shape = cache.shape;
    const Owned q(Role::kInput, dtype_,
                  {first_query[segments.size()], queries.width / shape.head_dim, shape.head_dim});
    const Owned k(Role::kInput, dtype_, {first_key[segments.size()], shape.heads, shape.head_dim});
    const Owned v(Role::kInput, dtype_, k.dims);
    const Owned out(Role::kOutput, dtype_, q.dims);
    std::vector<Bf16> stored(2 * shape.width());
    std::vector<float> widened(stored.size());
    for (size_t i = 0; i < segments.size(); ++i) {
      for (size_t row = 0; row < segments[i].rows; ++row)
        q.write((first_query[i] + row) * queries.width, queries[segments[i].first_row + row]);
      for (size_t key = first_key[i]; key < first_key[i + 1]; ++key) {
        load_kv(cache, segments[i], key - first_key[i], stored);
        load(std::as_bytes(std::span(stored)).data(), Dtype::kBf16, widened);
        k.write(key * shape.width(), std::span(widened).first(shape.width()));
        v.write(key * shape.width(), std::span(widened).last(shape.width()));
      }
    }
    guest_->run(Op::kAttention, {q, k, v, query_starts, key_starts, out}, rule.scale);
    for (size_t i = 0; i < segments.size(); ++i)
      out.read_rows(y.rows(segments[i].first_row, segments[i].rows), first_query[i]);
  }

  // A token that lost an expert gets a row of zeros in its place. The shared expert comes last.
  void combine(ConstRows slots, const Dispatch& dispatch, ConstRows shared, ConstRows shared_gate,
               Rows y) override {
    if (!guest_->has(Op::kCombine)) {
      ForwardingOps::combine(slots, dispatch, shared, shared_gate, y);
      return;
    }
    size_t terms = 1;
    for (size_t row = 0; row < y.count; ++row)
      terms = std::max(terms, dispatch.uses_of(row).size() + (shared.count > 0 ? 1 : 0));
    const Owned in(Role::kInput, dtype_, {y.count, terms, y.width});
    const Owned gates(Role::kInput, Dtype::kF32, {y.count, terms});
    const Owned out(Role::kOutput, dtype_, {y.count, y.width});
    for (size_t row = 0; row < y.count; ++row) {
      size_t term = row * terms;
      const auto put = [&](std::span<const float> values, float gate) {
        in.write(term * y.width, values);
        gates.as<float>()[term++] = gate;
      };
      for (const Dispatch::Use& use : dispatch.uses_of(row)) put(slots[use.slot], use.weight);
      if (shared.count > 0)
        put(shared[row], shared_gate.count == 0 ? 1.0F : math::sigmoid(shared_gate[row][0]));
    }
    guest_->run(Op::kCombine, {in, gates, out});
    out.read_rows(y);
  }

 private:
  std::shared_ptr<Guest> guest_;
  Dtype dtype_;
};

}  // namespace

std::function<void(EngineParts&)> plugin_kernels(const std::string& path) {
  const auto guest = std::make_shared<Guest>(path);
  constexpr Op kUsed[] = {Op::kMatmul, Op::kGroupedMatmul, Op::kRmsNorm, Op::kAttention, Op::kCombine};
  if (std::ranges::none_of(kUsed, [&](Op op) { return guest->has(op); })) {
    throw InputError(
        "{}: the engine uses a plugin's matmul, grouped_matmul, rms_norm, attention and combine, and it has "
        "none",
        path);
  }
  return
      [guest](EngineParts& parts) { parts.ops = std::make_unique<PluginOps>(std::move(parts.ops), guest); };
}

}  // namespace cobatch::kernel
