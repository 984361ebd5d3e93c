#include <cmath>
#include <cstring>

#include "engine/base/rows.h"
#include "engine/model/weight_source.h"
#include "engine/numerics/random.h"

namespace cobatch {
namespace {

// Uniform with mean 0 and variance 1.
COBATCH_INLINE float centred(uint16_t bits) {
  return (static_cast<float>(static_cast<int16_t>(bits)) + 0.5F) * (1.7320508F / 32768);
}

// Codes with a root mean square near 3, under scales that differ and bring it to about `spread`.
// FP8 has one scale for each square block, as in published checkpoints.
void draw_coded_row(Random tensor, size_t number, WeightFormat format, size_t inputs, float spread,
                    std::span<Bf16> words) {
  const Random stream = tensor.fork(number);
  const Random scales =
      format.encoding == Encoding::kFp8 ? tensor.fork(number - number % format.group) : stream;
  for (size_t i = 0; i < words.size(); i += 4) {
    const uint64_t draw = stream.bits(i);
    const uint64_t codes =
        format.encoding == Encoding::kFp8 ? (draw & 0x9f9f9f9f9f9f9f9fU) + 0x3030303030303030U : draw;
    std::memcpy(&words[i], &codes, std::min<size_t>(4, words.size() - i) * sizeof(Bf16));
  }
  const CodedRow row(format, inputs, words);
  std::fill(row.codes + ceil_div(inputs * format.pair_bytes(), 2), row.scales, 0);
  if (format.encoding == Encoding::kMxfp4 && inputs % 2 != 0) row.codes[inputs / 2] &= 15U;
  for (size_t group = 0; group < format.groups(inputs); ++group) {
    const float scale = spread / 3 * (0.5F + scales.unit(words.size() + group));
    if (format.encoding == Encoding::kFp8) {
      row.set_fp8_scale(group, scale);
    } else {
      row.scales[group] = bits_of(scale * 1.4F) >> 23;
    }
  }
}

// Products keep their input's variance, and the residual stream stays dominated by the token itself, so
// different tokens go to different experts.
class SeededWeights final : public WeightSource {
 public:
  explicit SeededWeights(uint64_t seed) : random_(seed) {}

  RowReader matrix(const TensorSpec& spec) const override {
    const float gain = spec.role == Role::kRouter ? 1.5F : 1.0F;
    const float scale =
        spec.role == Role::kEmbedding ? 1.0F : gain / std::sqrt(static_cast<float>(spec.shape.back()));
    if (spec.format.coded()) {
      return [random = random_.fork(spec.name), scale, format = spec.format, inputs = spec.shape.back()](
                 size_t first_row, std::span<Bf16> rows) {
        const size_t words = format.row_words(inputs);
        for (size_t row = 0; row < rows.size() / words; ++row)
          draw_coded_row(random, first_row + row, format, inputs, scale, rows.subspan(row * words, words));
      };
    }
    return [random = random_.fork(spec.name), scale, width = spec.shape.back()](size_t first_row,
                                                                                std::span<Bf16> values) {
      const RowsOf<Bf16> rows{values.data(), values.size() / width, width};
      std::vector<uint64_t> draws(ceil_div(rows.width, 4));  // four values from each
      for (size_t row = 0; row < rows.count; ++row) {
        const Random stream = random.fork(first_row + row);
        for (size_t i = 0; i < draws.size(); ++i) draws[i] = stream.bits(i);
        Bf16* out = rows[row].data();
        std::memcpy(out, draws.data(), rows.width * sizeof(Bf16));
#pragma omp simd
        for (size_t i = 0; i < rows.width; ++i) out[i] = to_operand(centred(out[i]) * scale);
      }
    };
  }

  std::vector<float> vector(const TensorSpec& spec) const override {
    const Random random = random_.fork(spec.name);
    std::vector<float> values(spec.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const float draw = centred(static_cast<uint16_t>(random.bits(i)));
      if (spec.role == Role::kNorm) {
        values[i] = 1.0F + 0.125F * draw;
      } else if (spec.role == Role::kRouterNorm) {  // the model divides it by this root again
        values[i] = (1.0F + 0.125F * draw) * std::sqrt(static_cast<float>(values.size()));
      } else if (spec.role == Role::kTiedNorm) {  // mixed signs, or a tied head would only repeat its input
        values[i] = draw / std::sqrt(static_cast<float>(values.size()));
      } else {
        values[i] = (spec.role == Role::kRouterBias ? 0.01F : 0.125F) * draw;
      }
    }
    return values;
  }

 private:
  Random random_;
};

}  // namespace

std::unique_ptr<WeightSource> seeded_weights(uint64_t seed) { return std::make_unique<SeededWeights>(seed); }

}  // namespace cobatch
