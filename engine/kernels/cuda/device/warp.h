// The reductions of numerics/reduce.h, with a warp's threads as their 32 lanes. Every lane gets the result.
#pragma once

#include "engine/kernels/cuda/device/simt.h"

namespace cobatch::cuda {

template <class T, class Merge>
COBATCH_DEVICE T merge_lanes(T value, Merge merge) {
  COBATCH_UNROLL()
  for (uint32_t half = kWarp / 2; half > 0; half /= 2)
    value = merge(value, shuffle(value, lane_index() + half));
  return shuffle(value, 0);
}

// The sum over the lanes before this one.
COBATCH_DEVICE uint32_t sum_before(uint32_t value) {
  uint32_t sum = value;
  COBATCH_UNROLL()
  for (uint32_t distance = 1; distance < kWarp; distance *= 2) {
    const uint32_t other = shuffle(sum, lane_index() - distance);
    if (lane_index() >= distance) sum += other;
  }
  return sum - value;
}

COBATCH_DEVICE float warp_sum_of_squares(const float* row, uint32_t count) {
  float sum = 0.0F;
  COBATCH_UNROLL(16)
  for (uint32_t i = lane_index(); i < count; i += kWarp) sum = AddSquare()(sum, row[i]);
  return merge_lanes(sum, Plus());
}

// A lane touches only its own elements, which are `stride` apart.
COBATCH_DEVICE SoftmaxTerms warp_exponentiate(float* row, uint32_t count, uint32_t stride) {
  float max = -math::kInfinity;
  for (uint32_t i = lane_index(); i < count; i += kWarp) max = Larger()(max, row[i * stride]);
  max = merge_lanes(max, Larger());
  float sum = 0.0F;
  for (uint32_t i = lane_index(); i < count; i += kWarp) {
    row[i * stride] = math::exp(row[i * stride] - max);
    sum = Plus()(sum, row[i * stride]);
  }
  return {max, merge_lanes(sum, Plus())};
}

}  // namespace cobatch::cuda
