#pragma once

#include <bit>
#include <cstdint>

#include "engine/numerics/contract.h"

namespace cobatch {

using Bf16 = uint16_t;  // the upper half of an fp32

COBATCH_INLINE uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }
COBATCH_INLINE float float_of(uint32_t bits) { return std::bit_cast<float>(bits); }
COBATCH_INLINE float widen(Bf16 value) { return float_of(uint32_t{value} << 16); }
COBATCH_INLINE bool is_finite(float value) { return (bits_of(value) & 0x7f800000U) != 0x7f800000U; }

// Magnitudes below 2^-55 become +0, so that no product or partial sum is ever subnormal.
COBATCH_INLINE Bf16 flush_tiny(Bf16 value) {
  constexpr Bf16 kSmallest = (127 - 55) << 7;
  return (value & 0x7fff) < kSmallest ? Bf16{0} : value;
}

// What enters a product: bf16 by nearest, ties to even, with NaN kept; then flush_tiny.
COBATCH_INLINE Bf16 to_operand(float value) {
  const uint32_t bits = bits_of(value);
  const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
  const uint32_t rounded = is_nan ? bits | 0x00400000U : bits + 0x7fffU + ((bits >> 16) & 1U);
  return flush_tiny(static_cast<Bf16>(rounded >> 16));
}

// IEEE binary16 to fp32, exactly.
COBATCH_INLINE float widen_half(uint16_t half) {
  const uint32_t magnitude = half & 0x7fffU;
  const uint32_t rebiased = (magnitude << 13) + ((magnitude >= 0x7c00U ? 255U - 31U : 127U - 15U) << 23);
  const uint32_t subnormal = bits_of(static_cast<float>(magnitude) * 0x1p-24F);
  return float_of((magnitude < 0x0400U ? subnormal : rebiased) | ((half & 0x8000U) << 16));
}

}  // namespace cobatch
