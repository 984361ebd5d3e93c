// All that differs between instruction sets: the vector, the register budget, and one step of a product.
#pragma once

#include <cstring>
#include <span>

#include "engine/kernels/cpu/target.h"
#include "engine/kernels/host/panels.h"

COBATCH_BEGIN_TARGET
namespace cobatch::COBATCH_TARGET {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Pairs = hn::ScalableTag<OperandPair>;
using Vector = hn::Vec<Floats>;

constexpr size_t kLanes = sizeof(Vector) / sizeof(float);
constexpr size_t kAccumulators = HWY_TARGET == HWY_AVX2 ? 12 : 24;  // of 16 or 32 registers

// Holds a vector in its register at this point of the program. Left alone, GCC reorders a tile's FMAs until
// it runs out of registers, which costs a fifth of the speed.
HWY_INLINE Vector pinned(Vector value) {
#if HWY_ARCH_ARM
  asm volatile("" : "+w"(value.raw));
#else
  asm volatile("" : "+v"(value.raw));
#endif
  return value;
}

// multiply_pair: sums[r][v] takes in the odd, then the even product of pair `pair` of x[r] and of `weights`.
#ifdef COBATCH_TARGET_AVX512BF16

using Operand = Bf16;
HWY_INLINE Operand make_operand(float value) { return to_operand(value); }

template <size_t kRows, size_t kVectors>
HWY_INLINE void multiply_pair(const Operand* const* x, size_t pair, const OperandPair* weights,
                              Vector (&sums)[kRows][kVectors]) {
#pragma GCC unroll 16
  for (size_t r = 0; r < kRows; ++r) {
    OperandPair both = 0;
    std::memcpy(&both, x[r] + 2 * pair, sizeof both);
    const auto left = reinterpret_cast<__m512bh>(hn::Set(Pairs(), both).raw);
#pragma GCC unroll 16
    for (size_t v = 0; v < kVectors; ++v) {
      const auto right = reinterpret_cast<__m512bh>(hn::Load(Pairs(), weights + v * kLanes).raw);
      sums[r][v].raw = _mm512_dpbf16_ps(sums[r][v].raw, left, right);
    }
  }
}

#else

using Operand = float;  // widened ahead, so that a plain load broadcasts it
HWY_INLINE Operand make_operand(float value) { return widen(to_operand(value)); }

template <size_t kHalf>
HWY_INLINE Vector widen_weights(const OperandPair* weights) {
  const auto pairs = hn::Load(Pairs(), weights);
  return hn::BitCast(Floats(),
                     kHalf == 1 ? hn::And(pairs, hn::Set(Pairs(), 0xffff0000U)) : hn::ShiftLeft<16>(pairs));
}

// The loop over the shorter side is inside, so that only that side has to stay in registers.
template <size_t kHalf, size_t kRows, size_t kVectors>
HWY_INLINE void multiply_half(const Operand* const* x, size_t pair, const OperandPair* weights,
                              Vector (&sums)[kRows][kVectors]) {
#pragma GCC unroll 32
  for (size_t i = 0; i < kRows * kVectors; ++i) {
    const size_t r = kRows < kVectors ? i % kRows : i / kVectors;
    const size_t v = kRows < kVectors ? i / kRows : i % kVectors;
    const Vector left = hn::Set(Floats(), x[r][2 * pair + kHalf]);
    sums[r][v] = pinned(hn::MulAdd(left, widen_weights<kHalf>(weights + v * kLanes), sums[r][v]));
  }
}

template <size_t kRows, size_t kVectors>
HWY_INLINE void multiply_pair(const Operand* const* x, size_t pair, const OperandPair* weights,
                              Vector (&sums)[kRows][kVectors]) {
  multiply_half<1>(x, pair, weights, sums);
  asm volatile("" : "+r"(weights));  // load the weights again: keeping them would spill an accumulator
  multiply_half<0>(x, pair, weights, sums);
}

#endif

// Rounds a row for a product. `out` has room for a zero that completes the last pair.
HWY_INLINE void make_operands(std::span<const float> row, Operand* out) {
#pragma omp simd
  for (size_t i = 0; i < row.size(); ++i) out[i] = make_operand(row[i]);
  if (row.size() % 2 != 0) out[row.size()] = 0;
}

}  // namespace cobatch::COBATCH_TARGET
COBATCH_END_TARGET
