// Reads packed weights as operands.
#pragma once

#include "engine/kernels/cuda/device/simt.h"

namespace cobatch::cuda {

constexpr uint32_t kOctet = PackedWeights::kOctet;

COBATCH_DEVICE const Bf16* operands_of(const PackedWeights& weights) {
  return reinterpret_cast<const Bf16*>(weights.data);
}

// Eight inputs of one output, as they lie in memory. Loading and widening are apart, so that loads can run
// ahead.
struct CodedOctet {
  uint32_t codes[2];
  uint32_t scale;

  static COBATCH_DEVICE CodedOctet at(const PackedWeights& weights, size_t matrix, size_t output,
                                      uint32_t input) {
    const size_t index = weights.index(matrix, output, input);
    const size_t scale_index = weights.scale_index(matrix, output, input);
    if (weights.format.encoding == Encoding::kMxfp4)
      return {{load<uint32_t>(weights.data + index / 2), 0}, weights.scales[scale_index]};
    const auto both = load<uint64_t>(weights.data + index);
    return {{static_cast<uint32_t>(both), static_cast<uint32_t>(both >> 32)},
            load<uint32_t>(weights.scales + scale_index * sizeof(float))};
  }

  COBATCH_DEVICE uint32_t operand(Encoding encoding, uint32_t i) const {
    if (encoding == Encoding::kMxfp4) return mxfp4_operand(codes[0] >> (4 * i), scale);
    return fp8_operand((i < 4 ? codes[0] : codes[1]) >> (i % 4 * 8), float_of(scale));
  }

  COBATCH_DEVICE Wide<uint32_t> pairs(Encoding encoding) const {
    Wide<uint32_t> all;
    COBATCH_UNROLL()
    for (uint32_t i = 0; i < kOctet / 2; ++i)
      all.at[i] = operand(encoding, 2 * i) | operand(encoding, 2 * i + 1) << 16;
    return all;
  }
};

COBATCH_DEVICE Bf16 operand_at(const PackedWeights& weights, size_t matrix, size_t output, uint32_t input) {
  if (!weights.format.coded()) return operands_of(weights)[weights.index(matrix, output, input)];
  return CodedOctet::at(weights, matrix, output, input / kOctet * kOctet)
      .operand(weights.format.encoding, input % kOctet);
}

}  // namespace cobatch::cuda
