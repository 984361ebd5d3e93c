// Widens the lines of a coded panel to pairs of operands.
#pragma once

#include <array>
#include <cstring>

#include "engine/kernels/cpu/lanes.h"

COBATCH_BEGIN_TARGET
namespace cobatch::COBATCH_TARGET {

using Bytes = hn::ScalableTag<uint8_t>;
using Halves = hn::ScalableTag<Bf16>;

// A line has this many vectors of one byte for each weight. Each becomes two vectors of pairs, 16 columns
// apart; see Panel::code_place.
constexpr size_t kCodeVectors = 2 * kPanelWidth / sizeof(Vector);
constexpr size_t first_column(size_t vector) { return vector % 2 * 32 + vector / 2 * kLanes; }

template <size_t kSide>
HWY_INLINE hn::Vec<Halves> join_bytes(hn::Vec<Bytes> low, hn::Vec<Bytes> high) {
  return hn::BitCast(Halves(), kSide == 0 ? hn::InterleaveLower(Bytes(), low, high)
                                          : hn::InterleaveUpper(Bytes(), low, high));
}

// Sixteen operands, split into bytes for the lookup that every instruction set has.
class OperandTable {
 public:
  template <class OperandOf>
  HWY_INLINE void fill(OperandOf operand_of) {
#pragma omp simd
    for (uint32_t index = 0; index < 16; ++index) {
      const Bf16 operand = operand_of(index);
      low_[index] = static_cast<uint8_t>(operand);
      high_[index] = operand >> 8;
    }
  }

  template <size_t kSide>
  HWY_INLINE hn::Vec<Halves> look_up(hn::Vec<Bytes> indices) const {
    return join_bytes<kSide>(hn::TableLookupBytes(hn::LoadDup128(Bytes(), low_), indices),
                             hn::TableLookupBytes(hn::LoadDup128(Bytes(), high_), indices));
  }

 private:
  alignas(16) uint8_t low_[16];
  alignas(16) uint8_t high_[16];
};

// The table has each code's operand under the largest scale. The true scale then comes off the exponent by a
// saturating subtraction, which leaves a zero as it is.
class Mxfp4Widener {
 public:
  static constexpr WeightFormat kFormat{Encoding::kMxfp4};

  HWY_INLINE Mxfp4Widener() {
    table_.fill([](uint32_t code) { return mxfp4_operand(code, kLargestMxExponent); });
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
#pragma GCC unroll 8
    for (size_t i = 0; i < kCodeVectors; ++i) {
      const auto both = hn::LoadU(Bytes(), line + i / 2 * sizeof(Vector));
      const auto moved =
          i % 2 == 0 ? both : hn::BitCast(Bytes(), hn::ShiftRight<4>(hn::BitCast(Pairs(), both)));
      const auto codes = hn::And(moved, hn::Set(Bytes(), 15));
      const auto sides = std::array{table_.look_up<0>(codes), table_.look_up<1>(codes)};
      store_scaled(sides[0], first_column(i), out);
      store_scaled(sides[1], first_column(i) + 16, out);
    }
  }

 private:
  HWY_INLINE void store_scaled(hn::Vec<Halves> operands, size_t column, OperandPair* out) const {
    const auto decrements = hn::BitCast(Halves(), hn::Load(Pairs(), decrements_ + column));
    hn::Store(hn::BitCast(Pairs(), hn::SaturatedSub(operands, decrements)), Pairs(), out + column);
  }

  alignas(64) OperandPair decrements_[kPanelWidth];
  OperandTable table_;
};

// The table has the operands of E4M3's two lowest exponents. Any other code is one of those with a sign and a
// power of two, which change no rounding, and are added to its bits. In published checkpoints a panel's
// columns share their scale, so the table includes it. Otherwise, or near the floor of operands, a second
// pass scales.
class Fp8Widener {
 public:
  static constexpr WeightFormat kFormat{Encoding::kFp8};

  HWY_INLINE void set_scales(const uint8_t* bytes) {
    const auto* scales = reinterpret_cast<const float*>(bytes);
    const bool shared = std::memcmp(bytes, bytes + sizeof(float), (kPanelWidth - 1) * sizeof(float)) == 0 &&
                        fp8_operand(1, scales[0]) != 0;
    pending_scales_ = shared ? nullptr : scales;
    table_.fill([scale = shared ? scales[0] : 1.0F](uint32_t code) { return fp8_operand(code, scale); });
  }

  HWY_INLINE void widen(const uint8_t* line, OperandPair* out) const {
#pragma GCC unroll 8
    for (size_t i = 0; i < kCodeVectors; ++i) {
      const auto codes = hn::LoadU(Bytes(), line + i % 2 * kPanelWidth + i / 2 * sizeof(Vector));
      const auto lowest = hn::Min(hn::And(codes, hn::Set(Bytes(), 0x7f)),
                                  hn::OrAnd(hn::Set(Bytes(), 8), codes, hn::Set(Bytes(), 7)));
      const auto sides = std::array{operands<0>(codes, lowest), operands<1>(codes, lowest)};
      hn::Store(sides[0], Pairs(), out + first_column(i));
      hn::Store(sides[1], Pairs(), out + first_column(i) + 16);
    }
    if (pending_scales_ == nullptr) return;
#pragma omp simd
    for (size_t column = 0; column < kPanelWidth; ++column) {
      const float even = float_of(out[column] << 16) * pending_scales_[column];
      const float odd = float_of(out[column] & 0xffff0000U) * pending_scales_[column];
      out[column] = to_operand(even) | OperandPair{to_operand(odd)} << 16;
    }
  }

 private:
  template <size_t kSide>
  HWY_INLINE hn::Vec<Pairs> operands(hn::Vec<Bytes> codes, hn::Vec<Bytes> lowest) const {
    const auto rest = hn::BitCast(hn::RebindToSigned<Halves>(),
                                  join_bytes<kSide>(hn::Zero(Bytes()), hn::Sub(codes, lowest)));
    const auto sign_and_exponent =
        hn::And(hn::BitCast(Halves(), hn::ShiftRight<4>(rest)), hn::Set(Halves(), 0x8780));
    return hn::BitCast(Pairs(), hn::Add(table_.look_up<kSide>(lowest), sign_and_exponent));
  }

  OperandTable table_;
  const float* pending_scales_;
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
