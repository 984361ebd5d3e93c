// The roundings of the row-wise ops, one value at a time.
#pragma once

#include "engine/numerics/math.h"

namespace cobatch {

COBATCH_INLINE float norm_scale(float sum_of_squares, size_t count, float epsilon) {
  return 1.0F / std::sqrt(sum_of_squares / static_cast<float>(count) + epsilon);
}

COBATCH_INLINE float normed(float value, float scale, float weight) { return (value * scale) * weight; }

enum class Activation : uint8_t { kSilu, kGelu, kClampedSilu };

COBATCH_INLINE float gated(Activation activation, float gate, float up) {
  if (activation == Activation::kSilu) return math::silu(gate) * up;
  if (activation == Activation::kGelu) {  // the tanh form, as 0.5 (1 + tanh u) = sigmoid(2 u)
    const float twice_u = 1.5957691F * (gate + 0.044715F * (gate * gate * gate));
    return gate / (1.0F + math::exp(-twice_u)) * up;
  }
  constexpr float kLimit = 7.0F;  // gpt-oss's
  const float low_gate = gate > kLimit ? kLimit : gate;
  const float low_up = up > kLimit ? kLimit : up;
  return low_gate / (1.0F + math::exp(-1.702F * low_gate)) * ((low_up < -kLimit ? -kLimit : low_up) + 1.0F);
}

enum class Scaling : uint8_t { kDivide, kMultiply, kSoftCap };

COBATCH_INLINE float scaled(Scaling scaling, float value, float by) {
  if (scaling == Scaling::kMultiply) return value * by;
  return scaling == Scaling::kDivide ? value / by : math::tanh(value / by) * by;
}

COBATCH_INLINE void turn_pair(float& first, float& second, float cos, float sin) {
  const float x = first;
  const float y = second;
  first = x * cos - y * sin;
  second = y * cos + x * sin;
}

}  // namespace cobatch
