// exp, log and sincos from IEEE adds, multiplies and one division, since libm differs between machines.
// They have no branches and no FMA, so a loop over them vectorises on any instruction set.
#pragma once

#include <cmath>
#include <limits>

#include "engine/numerics/rounding.h"

namespace cobatch::math {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
constexpr float kLn2High = 0x1.63p-1F;
constexpr float kLn2Low = -0x1.bd0106p-13F;

// Compare and select: `first` wins ties, and a NaN in `second` is passed over.
COBATCH_INLINE float max(float first, float second) { return second > first ? second : first; }

// Within 2 ulp. Gives 0 below -87 and infinity above 88, so never a subnormal.
COBATCH_INLINE float exp(float x) {
  constexpr float kRound = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  const float shifted = x * 0x1.715476p0F + kRound;
  const float n = shifted - kRound;
  const float r = (x - n * kLn2High) - n * kLn2Low;  // |r| <= ln 2 / 2
  const float r2 = r * r;
  const float high = (1.0F / 720 + r * (1.0F / 5040)) * r2 + (1.0F / 24 + r * (1.0F / 120));
  const float series = 1.0F + (r + r2 * (high * r2 + (0.5F + r * (1.0F / 6))));
  const float result = series * float_of((bits_of(shifted) + 127U) << 23);
  const float bounded = x > 88.0F ? kInfinity : result;
  return x < -87.0F ? 0.0F : bounded;
}

// For positive, normal, finite x. Within 3 ulp.
COBATCH_INLINE float log(float x) {
  constexpr uint32_t kSqrtHalf = 0x3f3504f3U;
  const int32_t exponent = static_cast<int32_t>(bits_of(x) - kSqrtHalf) >> 23;
  const float mantissa = float_of(bits_of(x) - (static_cast<uint32_t>(exponent) << 23));  // near 1
  const float s = (mantissa - 1.0F) / (mantissa + 1.0F);                                  // log m = 2 atanh s
  const float s2 = s * s;
  const float tail = s2 * (2.0F / 3 + s2 * (2.0F / 5 + s2 * (2.0F / 7 + s2 * (2.0F / 9))));
  const auto n = static_cast<float>(exponent);
  return n * kLn2High + (2.0F * s + (s * tail + n * kLn2Low));
}

COBATCH_INLINE float sigmoid(float x) { return 1.0F / (1.0F + exp(-x)); }
COBATCH_INLINE float silu(float x) { return x / (1.0F + exp(-x)); }

// Within 2^-22 absolute.
COBATCH_INLINE float tanh(float x) { return 1.0F - 2.0F / (1.0F + exp(2.0F * x)); }

struct SinCos {
  float sin;
  float cos;
};

// For |angle| <= 2^24, within 2^-24 absolute. Works in fp64, as rope's angles reach millions.
COBATCH_INLINE SinCos sincos(float angle) {
  constexpr double kRound = 0x1.8p52;
  const double shifted = angle * 0x1.45f306dc9c883p-1 + kRound;
  const double quarters = shifted - kRound;
  const double r = (angle - quarters * 0x1.921fb54p0) - quarters * 0x1.10b4611a62633p-30;  // |r| <= pi / 4
  const double r2 = r * r;
  const double sine = r + r * r2 * (-1.0 / 6 + r2 * (1.0 / 120 + r2 * (-1.0 / 5040 + r2 * (1.0 / 362880))));
  const double cosine =
      1 + r2 * (-0.5 + r2 * (1.0 / 24 + r2 * (-1.0 / 720 + r2 * (1.0 / 40320 + r2 * (-1.0 / 3628800)))));
  const auto quadrant = std::bit_cast<uint64_t>(shifted);
  const auto sin = static_cast<float>((quadrant & 1) != 0 ? cosine : sine);
  const auto cos = static_cast<float>((quadrant & 1) != 0 ? -sine : cosine);
  return (quadrant & 2) != 0 ? SinCos{-sin, -cos} : SinCos{sin, cos};
}

}  // namespace cobatch::math
