// Widens the lines of a coded panel to pairs of operands.
#pragma once

#include <algorithm>
#include <array>

#include "engine/kernels/cpu/lanes.h"

COBATCH_BEGIN_TARGET
namespace cobatch::COBATCH_TARGET {

// Two table lookups give the bytes of each code's operand under the largest scale. The true scale then comes
// off the exponent by a saturating subtraction, which leaves a zero as it is.
class Mxfp4Widener {
 public:
  HWY_INLINE Mxfp4Widener() {
    for (uint32_t code = 0; code < 16; ++code) {
      const Bf16 operand = mxfp4_operand(code, kLargestMxExponent);
      low_bytes_[code] = static_cast<uint8_t>(operand);
      high_bytes_[code] = operand >> 8;
    }
  }

  HWY_INLINE void set_scales(const uint8_t* exponents) {
    for (size_t column = 0; column < kPanelWidth; column += kLanes) {
      const auto exponent =
          hn::PromoteTo(Pairs(), hn::LoadU(hn::Rebind<uint8_t, Pairs>(), exponents + column));
      const auto below = hn::Sub(hn::Set(Pairs(), kLargestMxExponent), exponent);
      hn::Store(hn::Or(hn::ShiftLeft<7>(below), hn::ShiftLeft<23>(below)), Pairs(), decrements_ + column);
    }
  }

  HWY_INLINE void widen(const uint8_t* line, OperandPair* out) const {
    const auto low_table = hn::LoadDup128(Bytes(), low_bytes_);
    const auto high_table = hn::LoadDup128(Bytes(), high_bytes_);
#pragma GCC unroll 8
    for (size_t i = 0; i < 2 * kPanelWidth / sizeof(Vector); ++i) {
      const auto both = hn::LoadU(Bytes(), line + i / 2 * sizeof(Vector));
      const auto moved =
          i % 2 == 0 ? both : hn::BitCast(Bytes(), hn::ShiftRight<4>(hn::BitCast(Pairs(), both)));
      const auto codes = hn::And(moved, hn::Set(Bytes(), 15));
      const auto low = hn::TableLookupBytes(low_table, codes);
      const auto high = hn::TableLookupBytes(high_table, codes);
      const size_t column = i % 2 * 32 + i / 2 * kLanes;  // see Panel::nibble_place
      store_scaled(hn::InterleaveLower(Bytes(), low, high), column, out);
      store_scaled(hn::InterleaveUpper(Bytes(), low, high), column + 16, out);
    }
  }

 private:
  using Bytes = hn::ScalableTag<uint8_t>;
  using Halves = hn::ScalableTag<Bf16>;

  HWY_INLINE void store_scaled(hn::Vec<Bytes> operands, size_t column, OperandPair* out) const {
    const auto decrements = hn::BitCast(Halves(), hn::Load(Pairs(), decrements_ + column));
    hn::Store(hn::BitCast(Pairs(), hn::SaturatedSub(hn::BitCast(Halves(), operands), decrements)), Pairs(),
              out + column);
  }

  alignas(64) OperandPair decrements_[kPanelWidth];
  alignas(16) uint8_t low_bytes_[16];
  alignas(16) uint8_t high_bytes_[16];
};

class Fp8Widener {
 public:
  HWY_INLINE void set_scales(const uint8_t* scales) { scales_ = reinterpret_cast<const float*>(scales); }

  HWY_INLINE void widen(const uint8_t* line, OperandPair* out) const {
    const auto* pairs = reinterpret_cast<const uint16_t*>(line);
    const float* scales = scales_;
#pragma omp simd
    for (size_t i = 0; i < kPanelWidth; ++i)
      out[i] = fp8_operand(pairs[i], scales[i]) | OperandPair{fp8_operand(pairs[i] >> 8, scales[i])} << 16;
  }

 private:
  const float* scales_ = nullptr;
};

template <class Widener>
HWY_INLINE void widen_lines_by(Panel panel, size_t first_pair, size_t end_pair, OperandPair* out) {
  Widener widener;
  for (size_t pair = first_pair; pair < end_pair;) {
    widener.set_scales(panel.scales(pair));
    const uint8_t* line = panel.line(pair);
    const size_t end = std::min(end_pair, round_up(pair + 1, panel.format.group / 2));
    for (; pair < end; ++pair, line += Panel::line_bytes(panel.format), out += kPanelWidth)
      widener.widen(line, out);
  }
}

inline void widen_lines(Panel panel, size_t first_pair, size_t end_pair, OperandPair* out) {
  if (panel.format.encoding == Encoding::kFp8) {
    widen_lines_by<Fp8Widener>(panel, first_pair, end_pair, out);
  } else {
    widen_lines_by<Mxfp4Widener>(panel, first_pair, end_pair, out);
  }
}

}  // namespace cobatch::COBATCH_TARGET
COBATCH_END_TARGET
