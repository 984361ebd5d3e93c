#pragma once

#include <memory>
#include <span>

#include "engine/base/memory.h"
#include "engine/base/rows.h"
#include "engine/kernels/attention_rule.h"
#include "engine/kernels/device_link.h"
#include "engine/kernels/kv_pages.h"
#include "engine/kernels/matrix.h"
#include "engine/numerics/pointwise.h"
#include "engine/routing/dispatch.h"

namespace cobatch {

// What feeds an expert product: each slot's token, or the slot's own row.
enum class ExpertInput : uint8_t { kTokens, kSlots };

// The arithmetic of a forward pass. Every op overwrites its output, which overlaps no input unless it says
// so. docs/numerics.md gives the rounding order of each. An instance serves one call at a time.
class Ops {
 public:
  virtual ~Ops() = default;

  // Null if the ops work in host memory. Otherwise rows, norm weights, biases and the cache are in memory
  // from allocate(), while tokens, segments and dispatches are still the host's.
  virtual DeviceLink* link() { return nullptr; }

  virtual Buffer allocate(size_t bytes) = 0;
  virtual std::unique_ptr<Matrix> pack(const MatrixSource& source) = 0;

  // y[r] = table[tokens[r]] * scale
  virtual void embed(const Matrix& table, std::span<const Token> tokens, float scale, Rows y) = 0;

  // y = x . transpose(weights) + bias, where bias may be empty
  virtual void matmul(ConstRows x, const Matrix& weights, std::span<const float> bias, Rows y) = 0;

  // y[slot] = the slot's input . transpose(weights[its expert]) + bias[its expert], unweighted
  virtual void expert_matmul(ConstRows x, ExpertInput input, const Dispatch& dispatch, const Matrix& weights,
                             std::span<const float> bias, Rows y) = 0;

  // Norms each run of weight.size() columns by itself. y may be x.
  virtual void rms_norm(ConstRows x, std::span<const float> weight, float epsilon, Rows y) = 0;

  // Turns elements i and i + head_dim / 2 of each head, in place. A row of angles is [cosines, sines], and
  // serves x.count / angles.count rows of x.
  virtual void rope(Rows x, ConstRows angles) = 0;

  // A latent cache takes no values.
  virtual void store_kv(ConstRows keys, ConstRows values, std::span<const Segment> segments,
                        const KvPages& cache) = 0;

  // The keys, then any values, that attention finds for one position: KvShape::entry_values().
  virtual void load_kv(const KvPages& cache, const Segment& segment, size_t position,
                       std::span<Bf16> out) = 0;

  // Causal attention over the cache, which already holds these rows. Rows outside the segments get zeros.
  // y has KvShape::value_dim() columns for each head.
  virtual void attention(ConstRows queries, std::span<const Segment> segments, const KvPages& cache,
                         const AttentionRule& rule, Rows y) = 0;

  // y = gated(activation, gate, up), where a row of x is [gate, up]
  virtual void activate(Activation activation, ConstRows x, Rows y) = 0;

  // y[token] = the weighted sum of its slots' rows, then of shared[token] if there is one. That has weight
  // sigmoid(shared_gate[token]), or 1 without a gate.
  virtual void combine(ConstRows slots, const Dispatch& dispatch, ConstRows shared, ConstRows shared_gate,
                       Rows y) = 0;

  // y += x * scale
  virtual void add(ConstRows x, float scale, Rows y) = 0;

  // x = scaled(scaling, x, by)
  virtual void scale(Scaling scaling, Rows x, float by) = 0;

  // The most threads that have worked on one call so far.
  virtual size_t threads_used() const = 0;

  // The threads that may work on its tensors between ops, and call load_kv at once.
  virtual size_t host_threads() const { return 1; }

  // Whether a product has been split over tensor ranks so far.
  virtual bool has_split() const { return false; }
};

// For an expert product that cannot add the bias itself.
inline void add_expert_bias(Ops& ops, const Dispatch& dispatch, std::span<const float> bias, Rows y) {
  for (size_t expert = 0; expert < bias.size() / y.width; ++expert) {
    const size_t first = dispatch.expert_start[expert];
    const size_t rows = dispatch.expert_start[expert + 1] - first;
    ops.add({&bias[expert * y.width], rows, y.width, 0}, 1.0F, y.rows(first, rows));
  }
}

}  // namespace cobatch
