// What the two product kernels share.
#pragma once

#include "engine/kernels/cuda/device/warp.h"
#include "engine/kernels/cuda/device/weights.h"

namespace cobatch::cuda {

struct Tile {
  uint32_t matrix;
  uint32_t first_row;
  uint32_t rows;  // 0 if the block is not needed
};

// Row tiles are numbered matrix by matrix. The host need not know how many each has: a lane counts those of
// a share of the matrices, and the lane whose share holds this block's tile tells the others.
COBATCH_DEVICE Tile find_tile(const Product& call) {
  const uint32_t wanted = block_index() % call.row_tiles;
  const uint32_t height = call.tile_rows;
  if (call.starts == nullptr)
    return {0, wanted * height, least<uint32_t>(height, call.y.count - wanted * height)};

  const uint32_t share = ceil_div(call.weights.shape.stack, kWarp);
  const uint32_t first = lane_index() * share;
  const auto end = least<uint32_t>(first + share, call.weights.shape.stack);
  const auto tiles_of = [&](uint32_t matrix) {
    return (call.starts[matrix + 1] - call.starts[matrix] + height - 1) / height;
  };
  uint32_t tiles = 0;
  for (uint32_t matrix = first; matrix < end; ++matrix) tiles += tiles_of(matrix);
  uint32_t before = sum_before(tiles);
  uint64_t found = 0;  // the matrix plus one, then the first row
  for (uint32_t matrix = first; matrix < end && before <= wanted; before += tiles_of(matrix++)) {
    if (wanted - before >= tiles_of(matrix)) continue;
    found = uint64_t{matrix + 1} << 32 | (call.starts[matrix] + (wanted - before) * height);
  }
  found = merge_lanes(found, [](uint64_t own, uint64_t other) { return own | other; });
  if (found == 0) return {0, 0, 0};
  const uint32_t matrix = (found >> 32) - 1;
  const auto first_row = static_cast<uint32_t>(found);
  return {matrix, first_row, least(height, call.starts[matrix + 1] - first_row)};
}

// A row beyond the tile repeats its last one, and is never stored.
COBATCH_DEVICE const float* input_row(const Product& call, Tile tile, uint32_t row) {
  const uint32_t slot = tile.first_row + least(row, tile.rows - 1);
  return row_of(call.x, call.source != nullptr ? call.source[slot] : slot);
}

COBATCH_DEVICE void store_output(const Product& call, Tile tile, uint32_t row, uint32_t output, float total) {
  if (row >= tile.rows || output >= call.y.width) return;
  row_of(call.y, tile.first_row + row)[output] =
      call.bias != nullptr ? total + call.bias[tile.matrix * call.y.width + output] : total;
}

// Eight terms of one side of a product.
struct Octet {
  float at[kOctet];

  static COBATCH_DEVICE Octet of_pairs(Wide<uint32_t> pairs) {
    Octet octet;
    COBATCH_UNROLL()
    for (uint32_t i = 0; i < kOctet; ++i)
      octet.at[i] = i % 2 == 0 ? even_of(pairs.at[i / 2]) : odd_of(pairs.at[i / 2]);
    return octet;
  }

  static COBATCH_DEVICE Octet of_floats(const float* values) {
    const Wide<float> halves[] = {load<Wide<float>>(values), load<Wide<float>>(values + 4)};
    Octet octet;
    COBATCH_UNROLL()
    for (uint32_t i = 0; i < kOctet; ++i) octet.at[i] = halves[i / 4].at[i % 4];
    return octet;
  }
};

// In pairs, the odd index first.
COBATCH_DEVICE float extend_chain(float chain, const Octet& x, const Octet& weights) {
  COBATCH_UNROLL()
  for (uint32_t i = 0; i < kOctet; ++i) chain = std::fma(x.at[i ^ 1], weights.at[i ^ 1], chain);
  return chain;
}

}  // namespace cobatch::cuda
