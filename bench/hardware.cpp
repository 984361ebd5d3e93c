#include "bench/hardware.h"

#include "engine/kernels/cpu/lanes.h"

COBATCH_BEGIN_TARGET
namespace cobatch::COBATCH_TARGET {
namespace {

void read(std::span<const uint32_t> words, size_t streams) {
  constexpr size_t kLineWords = 16;
  const size_t length = words.size() / streams;
  auto sum = hn::Zero(Pairs());
  for (size_t start = 0; start < length; start += kLineWords) {
    for (const uint32_t* line = &words[start]; line < words.data() + words.size(); line += length) {
      __builtin_prefetch(line + 1024, 0, 2);
      for (size_t i = 0; i < kLineWords; i += kLanes) sum = hn::Xor(sum, hn::Load(Pairs(), line + i));
    }
  }
  pinned(hn::BitCast(Floats(), sum));
}

double multiply(size_t rounds) {
  Vector sums[kAccumulators];
#pragma GCC unroll 24
  for (Vector& sum : sums) sum = hn::Zero(Floats());
  const Vector factor = pinned(hn::Set(Floats(), 0x1p-20F));
  for (size_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (Vector& sum : sums) {
#ifdef COBATCH_TARGET_AVX512BF16
      sum.raw = _mm512_dpbf16_ps(sum.raw, reinterpret_cast<__m512bh>(factor.raw),
                                 reinterpret_cast<__m512bh>(factor.raw));
#else
      sum = hn::MulAdd(factor, factor, sum);
#endif
      sum = pinned(sum);
    }
  }
  const size_t products_per_lane = std::is_same_v<Operand, Bf16> ? 2 : 1;
  return static_cast<double>(2 * rounds * kAccumulators * kLanes * products_per_lane);
}

}  // namespace
}  // namespace cobatch::COBATCH_TARGET
COBATCH_END_TARGET

template <>
cobatch::HardwareLoops cobatch::hardware_loops<cobatch::Isa::COBATCH_ISA>() {
  return {COBATCH_TARGET::read, COBATCH_TARGET::multiply};
}
