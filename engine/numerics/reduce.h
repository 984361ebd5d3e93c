// Reductions along one row, in an order that no vector width changes.
#pragma once

#include <span>

#include "engine/numerics/math.h"

// NOLINTBEGIN(modernize-loop-convert): `omp simd` is given plain counted loops
namespace cobatch {

struct Plus {
  COBATCH_INLINE float operator()(float sum, float value) const { return sum + value; }
};
struct AddSquare {
  COBATCH_INLINE float operator()(float sum, float value) const { return std::fma(value, value, sum); }
};
struct AddTimesZero {
  COBATCH_INLINE float operator()(float sum, float value) const { return sum + 0.0F * value; }
};
struct Larger {
  COBATCH_INLINE float operator()(float first, float second) const { return math::max(first, second); }
};

// Element i joins lane i mod 32, in ascending i. Then lane j takes in lane j + 16, j + 8, ... j + 1.
template <class Join, class Merge>
COBATCH_INLINE float reduce_row(std::span<const float> row, float initial, Join join, Merge merge) {
  float lanes[kSumLanes];
  for (float& lane : lanes) lane = initial;
  const size_t whole = row.size() / kSumLanes * kSumLanes;
  for (size_t start = 0; start < whole; start += kSumLanes) {
#pragma omp simd
    for (size_t lane = 0; lane < kSumLanes; ++lane) lanes[lane] = join(lanes[lane], row[start + lane]);
  }
#pragma omp simd
  for (size_t i = whole; i < row.size(); ++i) lanes[i - whole] = join(lanes[i - whole], row[i]);
#pragma GCC unroll 5
  for (size_t half = kSumLanes / 2; half > 0; half /= 2) {
#pragma omp simd
    for (size_t lane = 0; lane < half; ++lane) lanes[lane] = merge(lanes[lane], lanes[lane + half]);
  }
  return lanes[0];
}

COBATCH_INLINE float row_sum(std::span<const float> row) { return reduce_row(row, 0.0F, Plus(), Plus()); }

COBATCH_INLINE float row_sum_of_squares(std::span<const float> row) {
  return reduce_row(row, 0.0F, AddSquare(), Plus());
}

COBATCH_INLINE float row_max(std::span<const float> row) {
  return reduce_row(row, -math::kInfinity, Larger(), Larger());
}

struct SoftmaxTerms {
  float max = -math::kInfinity;
  float sum = 0.0F;
};

// What attention starts from.
COBATCH_INLINE SoftmaxTerms initial_terms(std::span<const float> sinks, size_t head) {
  return sinks.empty() ? SoftmaxTerms{} : SoftmaxTerms{sinks[head], 1.0F};
}

// Replaces each value by exp(value - max): a softmax short of its division.
COBATCH_INLINE SoftmaxTerms exponentiate(std::span<float> row) {
  const float max = row_max(row);
#pragma omp simd
  for (size_t i = 0; i < row.size(); ++i) row[i] = math::exp(row[i] - max);
  return {max, row_sum(row)};
}

COBATCH_INLINE void divide(std::span<float> row, float divisor) {
#pragma omp simd
  for (size_t i = 0; i < row.size(); ++i) row[i] /= divisor;
}

COBATCH_INLINE void softmax(std::span<float> row) { divide(row, exponentiate(row).sum); }

// What brings the running state of attention and one more block to their common maximum.
struct Rescaling {
  float old_scale;
  float new_scale;

  COBATCH_INLINE float merge(float running, float block) const {
    return std::fma(running, old_scale, block * new_scale);
  }
};

COBATCH_INLINE Rescaling merge_terms(SoftmaxTerms& state, SoftmaxTerms block) {
  const float max = math::max(state.max, block.max);
  const Rescaling rescaling{math::exp(state.max - max), math::exp(block.max - max)};
  state = {max, rescaling.merge(state.sum, block.sum)};
  return rescaling;
}

// Takes one block of attention into the running state.
COBATCH_INLINE void merge_block(SoftmaxTerms& state, std::span<float> output, SoftmaxTerms block,
                                const float* block_output) {
  const Rescaling rescaling = merge_terms(state, block);
#pragma omp simd
  for (size_t i = 0; i < output.size(); ++i) output[i] = rescaling.merge(output[i], block_output[i]);
}

// Zero times an infinity is NaN.
COBATCH_INLINE bool all_finite(std::span<const float> row) {
  return reduce_row(row, 0.0F, AddTimesZero(), Plus()) == 0.0F;
}

}  // namespace cobatch
// NOLINTEND(modernize-loop-convert)
