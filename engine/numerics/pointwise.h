// The roundings of the row-wise ops, one value at a time.
#pragma once

#include "engine/numerics/math.h"

namespace cobatch {

COBATCH_INLINE float norm_scale(float sum_of_squares, size_t count, float epsilon) {
  return 1.0F / std::sqrt(sum_of_squares / static_cast<float>(count) + epsilon);
}

COBATCH_INLINE float normed(float value, float scale, float weight) { return (value * scale) * weight; }

COBATCH_INLINE float gated(float gate, float up) { return math::silu(gate) * up; }

COBATCH_INLINE void turn_pair(float& first, float& second, float cos, float sin) {
  const float x = first;
  const float y = second;
  first = x * cos - y * sin;
  second = y * cos + x * sin;
}

}  // namespace cobatch
