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
  static constexpr WeightFormat kFormat{Encoding::kMxfp4};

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

// An E4M3 code in the bits of an fp16 is its value over 256, subnormals included, and the CPU converts that.
class Fp8Widener {
 public:
  static constexpr WeightFormat kFormat{Encoding::kFp8};

  HWY_INLINE void set_scales(const uint8_t* scales) {
    for (size_t column = 0; column < kPanelWidth; ++column)
      scales_[column] = reinterpret_cast<const float*>(scales)[column] * 256;
  }

  HWY_INLINE void widen(const uint8_t* line, OperandPair* out) const {
#pragma GCC unroll 16
    for (size_t column = 0; column < kPanelWidth; column += kLanes) {
      const auto codes = hn::LoadU(Shorts(), reinterpret_cast<const int16_t*>(line) + column);
      hn::Store(round_pairs(upper(hn::ShiftLeft<8>(codes), column), upper(codes, column)), Pairs(),
                out + column);
    }
  }

 private:
  using Shorts = hn::Rebind<int16_t, Floats>;

  // The code in the upper byte of each short, times its scale.
  HWY_INLINE Vector upper(hn::Vec<Shorts> codes, size_t column) const {
    const auto halves = hn::And(hn::ShiftRight<1>(codes), hn::Set(Shorts(), static_cast<int16_t>(0xbf80)));
    const Vector values = hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), halves));
    return hn::Mul(values, hn::Load(Floats(), scales_ + column));
  }

  alignas(64) float scales_[kPanelWidth];
};

// The lines of a coded panel, one after another.
template <class Widener>
class CodedLines {
 public:
  HWY_INLINE CodedLines(Panel panel, size_t first_pair)
      : line_(panel.line(first_pair)),
        group_pairs_(panel.format.group / 2),
        left_(group_pairs_ - first_pair % group_pairs_) {
    widener_.set_scales(panel.scales(first_pair));
  }

  HWY_INLINE void widen_next(OperandPair* out) {
    if (left_ == 0) {
      widener_.set_scales(line_);
      line_ += kPanelWidth * Widener::kFormat.scale_bytes();
      left_ = group_pairs_;
    }
    widener_.widen(line_, out);
    line_ += Panel::line_bytes(Widener::kFormat);
    --left_;
  }

 private:
  Widener widener_;
  const uint8_t* line_;
  size_t group_pairs_;
  size_t left_;  // in this group
};

}  // namespace cobatch::COBATCH_TARGET
COBATCH_END_TARGET
