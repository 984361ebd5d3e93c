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
      : CodedWeights(draws, given,
                     draws.coin() ? WeightFormat{Encoding::kMxfp4}
                                  : WeightFormat{Encoding::kFp8, draws.one_of<size_t>({32, 128})},
                     1) {}

  // `block_outputs` rows share their scales.
  CodedWeights(Draws& draws, MatrixShape given, WeightFormat coding, size_t block_outputs)
      : shape(given), format(coding), words(shape.stack * shape.outputs * format.row_words(shape.inputs)) {
    std::vector<float> scales(format.groups(shape.inputs));
    for (size_t index = 0; index < shape.stack * shape.outputs; ++index) {
      const CodedRow row(format, shape.inputs,
                         std::span(words).subspan(index * format.row_words(shape.inputs)));
      if (index % block_outputs == 0) draw_scales(draws, scales);
      for (size_t group = 0; group < scales.size(); ++group)
        draw_group(draws, row, group * format.group, scales[group]);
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
  void draw_scales(Draws& draws, std::span<float> scales) const {
    // The last two lie around the floor of operands, for the largest and for the smallest codes.
    const int least = draws.one_of({-8, -8, -8, -8, -60, -50});
    for (float& scale : scales) {
      const float sign = draws.one_of({1.0F, 1.0F, 1.0F, -1.0F});
      const float factor = sign * (1.5F + draws.value() / 2);
      scale = std::ldexp(format.encoding == Encoding::kFp8 ? factor : 1.0F,
                         least + static_cast<int>(draws.between(0, 7)));
    }
  }

  void draw_group(Draws& draws, const CodedRow& row, size_t first, float scale) {
    const bool fp8 = format.encoding == Encoding::kFp8;
    if (fp8) {
      row.set_fp8_scale(first / format.group, scale);
    } else {
      row.scales[first / format.group] = 127 + std::ilogb(scale);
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
