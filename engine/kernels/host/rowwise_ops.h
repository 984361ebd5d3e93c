#pragma once

#include <algorithm>
#include <cstring>

#include "engine/base/team.h"
#include "engine/kernels/host/panels.h"
#include "engine/kernels/ops.h"
#include "engine/kernels/sum_order.h"
#include "engine/numerics/pointwise.h"
#include "engine/numerics/reduce.h"

namespace cobatch {

// The ops that work row by row, written once for all CPU kernels. `Target::call(body, row)` inlines the body
// into a function of its instruction set, where the compiler vectorises the marked loops.
template <class Target>
class RowwiseOps : public Ops {
 public:
  RowwiseOps(KernelMode mode, Team team) : mode_(mode), team_(team) {}

  Buffer allocate(size_t bytes) override { return host_buffer(bytes); }
  std::unique_ptr<Matrix> pack(const MatrixSource& source) override {
    return std::make_unique<PanelMatrix>(source, team_);
  }
  size_t threads_used() const override { return team_.widest(); }
  size_t host_threads() const override { return team_.size(); }

  void embed(const Matrix& table, std::span<const Token> tokens, float scale, Rows y) override {
    const PanelMatrix& packed = PanelMatrix::of(table);
    for_rows(y, [=, &packed](size_t row) {
      packed.unpack_row(0, tokens[row], y[row]);
      for (float& value : y[row]) value *= scale;
    });
  }

  void rms_norm(ConstRows x, std::span<const float> weight, float epsilon, Rows y) override {
    for_rows(y, [=](size_t row) {
      for (size_t start = 0; start < x.width; start += weight.size()) {
        const std::span<const float> in = x[row].subspan(start, weight.size());
        float* out = &y[row][start];
        const float scale = norm_scale(row_sum_of_squares(in), in.size(), epsilon);
#pragma omp simd
        for (size_t i = 0; i < in.size(); ++i) out[i] = normed(in[i], scale, weight[i]);
      }
    });
  }

  void rope(Rows x, ConstRows angles) override {
    for_rows(x, [=](size_t row) {
      const size_t half = angles.width / 2;
      const float* cos = angles[row / (x.count / angles.count)].data();
      const float* sin = cos + half;
      for (size_t start = 0; start < x.width; start += angles.width) {
        float* head = &x[row][start];
#pragma omp simd
        for (size_t i = 0; i < half; ++i) turn_pair(head[i], head[half + i], cos[i], sin[i]);
      }
    });
  }

  void store_kv(ConstRows keys, ConstRows values, std::span<const Segment> segments,
                const KvPages& cache) override {
    const size_t heads = cache.shape.heads;
    const size_t head_dim = cache.shape.head_dim;
    for_each(segments.size() * heads, keys.count * keys.width * kCostPerValue, [=](size_t item) {
      const Segment& segment = segments[item / heads];
      const size_t head = item % heads;
      for (size_t row = 0; row < segment.rows; ++row) {
        const float* new_key = &keys[segment.first_row + row][head * head_dim];
        Bf16* key = cache.key(segment, head, segment.cached + row);
        for (size_t dim = 0; dim < head_dim; ++dim) key[cache.key_index(dim)] = to_operand(new_key[dim]);
        if (cache.shape.latent > 0) continue;
        const float* new_value = &values[segment.first_row + row][head * head_dim];
        Bf16* value = cache.value(segment, head, segment.cached + row);
#pragma omp simd
        for (size_t dim = 0; dim < head_dim; ++dim) value[dim] = to_operand(new_value[dim]);
      }
    });
  }

  void load_kv(const KvPages& cache, const Segment& segment, size_t position, std::span<Bf16> out) override {
    const KvShape shape = cache.shape;
    for (size_t head = 0; head < shape.heads; ++head) {
      const Bf16* key = cache.key(segment, head, position);
      Bf16* target = &out[head * shape.head_dim];
      for (size_t dim = 0; dim < shape.head_dim; dim += 2) {
        std::memcpy(target + dim, key + dim * shape.page_size, sizeof(OperandPair));
      }
      if (shape.latent == 0)
        std::copy_n(cache.value(segment, head, position), shape.head_dim, target + shape.width());
    }
  }

  void activate(Activation activation, ConstRows x, Rows y) override {
    if (activation == Activation::kSilu) activate_by<Activation::kSilu>(x, y);
    if (activation == Activation::kGelu) activate_by<Activation::kGelu>(x, y);
    if (activation == Activation::kClampedSilu) activate_by<Activation::kClampedSilu>(x, y);
  }

  void combine(ConstRows slots, const Dispatch& dispatch, ConstRows shared, ConstRows shared_gate,
               Rows y) override {
    for_rows(y, [=, &dispatch](size_t row) {
      std::ranges::fill(y[row], 0.0F);
      for (const Dispatch::Use& use : dispatch.uses_of(row)) add_scaled(slots[use.slot], use.weight, y[row]);
      if (shared.count == 0) return;
      add_scaled(shared[row], shared_gate.count == 0 ? 1.0F : math::sigmoid(shared_gate[row][0]), y[row]);
    });
  }

  void add(ConstRows x, float scale, Rows y) override {
    for_rows(y, [=](size_t row) { add_scaled(x[row], scale, y[row]); });
  }

  void scale(Scaling scaling, Rows x, float by) override {
    for_rows(x, [=](size_t row) {
      float* values = x[row].data();
      const size_t width = x.width;
#pragma omp simd
      for (size_t i = 0; i < width; ++i) values[i] = scaled(scaling, values[i], by);
    });
  }

 protected:
  KernelMode mode() const { return mode_; }
  Team& team() { return team_; }

  static void clear_padding(std::span<const Segment> segments, Rows y) {
    size_t row = 0;
    for (const Segment& segment : segments) {
      for (; row < segment.first_row; ++row) std::ranges::fill(y[row], 0.0F);
      row += segment.rows;
    }
    for (; row < y.count; ++row) std::ranges::fill(y[row], 0.0F);
  }

  template <class Body>
  void for_rows(ConstRows rows, const Body& body) {
    for_each(rows.count, rows.count * rows.width * kCostPerValue, body);
  }

 private:
  static constexpr size_t kCostPerValue = 16;  // in the multiply-adds of a tuned product

  template <class Body>
  void for_each(size_t count, size_t cost, const Body& body) {
    team_.run(count, cost, [&](size_t item, size_t) { Target::call(body, item); });
  }

  template <Activation kActivation>
  void activate_by(ConstRows x, Rows y) {
    for_rows(y, [=](size_t row) {
      const float* gate = x[row].data();
      float* out = y[row].data();
      const size_t width = y.width;
#pragma omp simd
      for (size_t i = 0; i < width; ++i) out[i] = gated(kActivation, gate[i], gate[width + i]);
    });
  }

  static COBATCH_INLINE void add_scaled(std::span<const float> x, float scale, std::span<float> y) {
#pragma omp simd
    for (size_t i = 0; i < y.size(); ++i) y[i] = std::fma(x[i], scale, y[i]);
  }

  KernelMode mode_;
  Team team_;
};

}  // namespace cobatch
