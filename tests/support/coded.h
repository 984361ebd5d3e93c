#pragma once

#include <cmath>

#include "engine/kernels/matrix.h"
#include "tests/support/draws.h"

namespace cobatch {

// Random codes and scales, and what the formats' definitions say that they stand for.
struct CodedWeights {
  MatrixShape shape;
  WeightFormat format;
  std::vector<Bf16> words;
  std::vector<float> values;  // [stack][outputs][inputs], not yet rounded

  CodedWeights(Draws& draws, MatrixShape given)
      : shape(given),
        format(draws.coin() ? WeightFormat{Encoding::kMxfp4}
                            : WeightFormat{Encoding::kFp8, draws.one_of<size_t>({32, 128})}),
        words(shape.stack * shape.outputs * format.row_words(shape.inputs)) {
    for (size_t index = 0; index < shape.stack * shape.outputs; ++index) {
      const CodedRow row(format, shape.inputs,
                         std::span(words).subspan(index * format.row_words(shape.inputs)));
      const bool tiny = draws.between(0, 5) == 0;  // around the floor of operands
      for (size_t first = 0; first < shape.inputs; first += format.group) {
        const int exponent = static_cast<int>(draws.between(0, 7)) - (tiny ? 60 : 8);
        draw_group(draws, row, first, exponent);
      }
    }
  }

  MatrixSource source() const {
    return {shape,
            [this](size_t index, size_t output, std::span<Bf16> rows) {
              std::copy_n(&words[(index * shape.outputs + output) * format.row_words(shape.inputs)],
                          rows.size(), rows.begin());
            },
            format};
  }

 private:
  void draw_group(Draws& draws, const CodedRow& row, size_t first, int exponent) {
    const bool fp8 = format.encoding == Encoding::kFp8;
    const float scale = std::ldexp(fp8 ? 1.5F + draws.value() / 2 : 1.0F, exponent);
    if (fp8) {
      row.set_fp8_scale(first / format.group, scale);
    } else {
      row.scales[first / format.group] = 127 + exponent;
    }
    for (size_t input = first; input < std::min(shape.inputs, first + format.group); ++input) {
      constexpr float kE2m1[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
      const auto code = static_cast<int>(draws.between(0, fp8 ? 126 : 7));
      const bool negative = draws.coin();
      const float e4m3 =
          std::ldexp(static_cast<float>(code % 8 + (code < 8 ? 0 : 8)), std::max(code / 8, 1) - 10);
      values.push_back((fp8 ? e4m3 : kE2m1[code]) * (negative ? -scale : scale));
      if (fp8) {
        row.codes[input] = code + (negative ? 128 : 0);
      } else {
        row.codes[input / 2] |= (code + (negative ? 8 : 0)) << (input % 2 * 4);
      }
    }
  }
};

}  // namespace cobatch
