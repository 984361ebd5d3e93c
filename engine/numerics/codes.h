// Weights of 8 or 4 bits, and the operands that they stand for. A product sees those operands alone, so a
// model gives the bits of its bf16 expansion.
#pragma once

#include "engine/numerics/rounding.h"

namespace cobatch {

// The readers of weights refuse larger scales, and E4M3's NaN.
constexpr float kLargestFp8Scale = 0x1p100F;
constexpr uint32_t kFp8Nan = 0x7f;

// E4M3 times a scale.
COBATCH_INLINE Bf16 fp8_operand(uint32_t code, float scale) {
  const uint32_t magnitude = code & 0x7fU;
  const uint32_t normal = (magnitude << 20) + ((127U - 7U) << 23);
  const uint32_t subnormal = bits_of(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-9F);
  return to_operand(float_of((magnitude < 8 ? subnormal : normal) | (code & 0x80U) << 24) * scale);
}

// The largest scale under which every MXFP4 code is finite.
constexpr uint32_t kLargestMxExponent = 252;

// E2M1 times 2^(exponent - 127).
COBATCH_INLINE Bf16 mxfp4_operand(uint32_t code, uint32_t exponent) {
  const uint32_t magnitude = code & 7U;
  const uint32_t bits = magnitude < 2 ? magnitude * (126U << 23) : (magnitude << 22) + (126U << 23);
  return to_operand(float_of(bits | (code & 8U) << 28) * float_of(exponent << 23));
}

}  // namespace cobatch
