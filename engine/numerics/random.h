#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include "engine/numerics/math.h"

namespace cobatch {

// Counter-based randomness: a draw depends on the key and its own number, never on earlier draws.
// The bits are those of SplitMix64.
class Random {
 public:
  COBATCH_INLINE explicit Random(uint64_t seed) : key_(mix(seed)) {}

  // An independent stream for one part of the work.
  COBATCH_INLINE Random fork(uint64_t part) const { return Random(bits(part)); }
  Random fork(std::string_view name) const {
    Random stream = *this;
    for (const char letter : name) stream = stream.fork(static_cast<unsigned char>(letter));
    return stream;
  }

  COBATCH_INLINE uint64_t bits(uint64_t draw) const { return mix(key_ + (draw + 1) * 0x9e3779b97f4a7c15U); }

  // For bound <= 2^32.
  COBATCH_INLINE uint32_t below(uint64_t draw, uint64_t bound) const {
    return static_cast<uint32_t>(((bits(draw) >> 32) * bound) >> 32);
  }

  // Strictly between 0 and 1.
  COBATCH_INLINE float unit(uint64_t draw) const {
    return (static_cast<float>(bits(draw) >> 41) + 0.5F) * 0x1p-23F;
  }

  // The largest of logit + gumbel is a sample from the softmax of the logits.
  COBATCH_INLINE float gumbel(uint64_t draw) const { return -math::log(-math::log(unit(draw))); }
  // Above gumbel(draw), without a logarithm: k leading ones leave 1 - unit >= 2^-(k + 1), and 0.7 > ln 2.
  float gumbel_ceiling(uint64_t draw) const {
    return 0.7F * static_cast<float>(std::countl_one(bits(draw)) + 1);
  }

 private:
  static COBATCH_INLINE uint64_t mix(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
  }

  uint64_t key_;
};

}  // namespace cobatch
