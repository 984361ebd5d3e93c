#pragma once

#include <cstring>
#include <span>

#include "engine/base/names.h"
#include "engine/base/rows.h"
#include "engine/numerics/codes.h"

namespace cobatch {

enum class Encoding : uint8_t { kBf16, kFp8, kMxfp4 };
constexpr auto enum_names(Encoding) { return spellings("bf16", "fp8", "mxfp4"); }

// How one output's weights travel from their source to a backend: as a row of 16-bit words. In bf16 those are
// product operands. A coded row has its codes, padded to whole groups, and then a scale for each group.
struct WeightFormat {
  static constexpr size_t kMxGroup = 32;

  Encoding encoding = Encoding::kBf16;
  size_t group = kMxGroup;  // inputs under one scale; a multiple of 32

  bool operator==(const WeightFormat&) const = default;

  constexpr bool coded() const { return encoding != Encoding::kBf16; }
  constexpr size_t groups(size_t inputs) const { return ceil_div(inputs, group); }
  constexpr size_t pair_bytes() const { return encoding == Encoding::kMxfp4 ? 1 : coded() ? 2 : 4; }
  constexpr size_t scale_bytes() const { return encoding == Encoding::kMxfp4 ? 1 : sizeof(float); }
  constexpr size_t code_bytes(size_t inputs) const { return groups(inputs) * group / 2 * pair_bytes(); }
  constexpr size_t row_words(size_t inputs) const {
    return coded() ? ceil_div(code_bytes(inputs) + groups(inputs) * scale_bytes(), 2) : inputs;
  }
};

// The two parts of a coded row. The even input of a pair has the low nibble, or the first byte.
struct CodedRow {
  uint8_t* codes;
  uint8_t* scales;

  CodedRow(WeightFormat format, size_t inputs, std::span<Bf16> words)
      : codes(reinterpret_cast<uint8_t*>(words.data())), scales(codes + format.code_bytes(inputs)) {}

  float fp8_scale(size_t group) const {
    float scale = 0;
    std::memcpy(&scale, scales + group * sizeof scale, sizeof scale);
    return scale;
  }
  void set_fp8_scale(size_t group, float scale) const {
    std::memcpy(scales + group * sizeof scale, &scale, sizeof scale);
  }

  Bf16 operand(WeightFormat format, size_t input) const {
    if (format.encoding == Encoding::kFp8) return fp8_operand(codes[input], fp8_scale(input / format.group));
    return mxfp4_operand(codes[input / 2] >> (input % 2 * 4), scales[input / format.group]);
  }
};

}  // namespace cobatch
