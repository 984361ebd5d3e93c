// Products that wait for memory. Weights go straight to registers, and the contract's blocks of 256 are
// spread over the warps, so that even one row keeps enough loads in flight.
#pragma once

#include <concepts>

#include "engine/kernels/cuda/device/tiles.h"

namespace cobatch::cuda {

// One output's weights, from input `start` on.
template <class Kernel>
struct OctetReader {
  const Bf16* first;

  COBATCH_DEVICE OctetReader(const PackedWeights& weights, uint32_t matrix, uint32_t output, uint32_t start)
      : first(operands_of(weights) + weights.index(matrix, output, start)) {}
  COBATCH_DEVICE Wide<uint32_t> fetch(uint32_t term) const {
    return load<Wide<uint32_t>>(first + term * kWarp);
  }
  COBATCH_DEVICE Wide<uint32_t> pairs(Wide<uint32_t> fetched) const { return fetched; }
};

template <>
struct OctetReader<CodedFewRows> {
  const PackedWeights& weights;
  uint32_t matrix;
  uint32_t output;
  uint32_t start;

  COBATCH_DEVICE OctetReader(const PackedWeights& all, uint32_t its_matrix, uint32_t its_output,
                             uint32_t first)
      : weights(all), matrix(its_matrix), output(its_output), start(first) {}
  COBATCH_DEVICE CodedOctet fetch(uint32_t term) const {
    return CodedOctet::at(weights, matrix, output, start + term);
  }
  COBATCH_DEVICE Wide<uint32_t> pairs(CodedOctet fetched) const {
    return fetched.pairs(weights.format.encoding);
  }
};

// One warp's chains over one block of the summed axis. x is [kRows][256] and sums [kRows][32], both shared.
template <uint32_t kRows, class Kernel>
COBATCH_DEVICE void sum_block(const Kernel& call, Tile tile, uint32_t output, uint32_t start, float* x,
                              float* sums) {
  constexpr uint32_t kStep = PackedWeights::kInputStep;
  constexpr uint32_t kInFlight = kStep / kOctet;
  const auto terms = least<uint32_t>(kProductBlock, call.weights.padded_inputs() - start);
  const OctetReader<Kernel> weights(call.weights, tile.matrix, output, start);
  decltype(weights.fetch(0)) ahead[kInFlight];
  COBATCH_UNROLL()
  for (uint32_t i = 0; i < kInFlight; ++i) ahead[i] = weights.fetch(i * kOctet);

  COBATCH_UNROLL(2)
  for (uint32_t row = 0; row < kRows; ++row) {
    const float* input = input_row(call, tile, row);
    float values[kProductBlock / kWarp];
    COBATCH_UNROLL()
    for (uint32_t i = 0; i < kProductBlock / kWarp; ++i) {
      const uint32_t term = start + i * kWarp + lane_index();
      values[i] = term < call.x.width ? input[term] : 0.0F;
    }
    COBATCH_UNROLL()
    for (uint32_t i = 0; i < kProductBlock / kWarp; ++i)
      x[row * kProductBlock + i * kWarp + lane_index()] = widen(to_operand(values[i]));
  }
  sync_warp();

  float chains[kRows] = {};
  COBATCH_UNROLL(1)
  for (uint32_t term = 0; term < terms; term += kStep) {
    COBATCH_UNROLL()
    for (uint32_t i = 0; i < kInFlight; ++i) {
      const Octet own = Octet::of_pairs(weights.pairs(ahead[i]));
      if (term + kStep < terms) ahead[i] = weights.fetch(term + kStep + i * kOctet);
      COBATCH_UNROLL()
      for (uint32_t row = 0; row < kRows; ++row)
        chains[row] =
            extend_chain(chains[row], Octet::of_floats(x + row * kProductBlock + term + i * kOctet), own);
    }
  }
  COBATCH_UNROLL()
  for (uint32_t row = 0; row < kRows; ++row) sums[row * kWarp + lane_index()] = chains[row];
}

template <std::derived_from<FewRows> Kernel>
COBATCH_DEVICE void run(const Kernel& call, std::byte* shared) {
  const Tile tile = find_tile(call);
  if (tile.rows == 0) return;
  const uint32_t warps = block_threads() / kWarp;
  const uint32_t output = block_index() / call.row_tiles * kWarp + lane_index();
  const uint32_t tile_values = call.tile_rows * kWarp;
  auto* totals = reinterpret_cast<float*>(shared);  // [tile_rows][32]
  float* sums = totals + tile_values;               // [warps][tile_rows][32]
  float* own_sums = sums + warp_index() * tile_values;
  float* own_x = sums + warps * tile_values + warp_index() * call.tile_rows * kProductBlock;

  const uint32_t blocks = ceil_div(call.x.width, kProductBlock);
  for (uint32_t first = 0; first < blocks; first += warps) {
    const uint32_t busy = least(warps, blocks - first);
    const uint32_t start = (first + warp_index()) * kProductBlock;
    if (first > 0) sync_block();
    if (warp_index() < busy) {
      if (tile.rows == 1) {
        sum_block<1>(call, tile, output, start, own_x, own_sums);
      } else if (tile.rows == 2) {
        sum_block<2>(call, tile, output, start, own_x, own_sums);
      } else if (tile.rows <= 4) {
        sum_block<4>(call, tile, output, start, own_x, own_sums);
      } else {
        sum_block<FewRows::kMaxRows>(call, tile, output, start, own_x, own_sums);
      }
    }
    sync_block();
    for (uint32_t row = warp_index(); row < tile.rows; row += warps) {
      const uint32_t own = row * kWarp + lane_index();
      float total = first == 0 ? 0.0F : totals[own];
      for (uint32_t block = 0; block < busy; ++block) total += sums[block * tile_values + own];
      totals[own] = total;
      if (first + busy == blocks) store_output(call, tile, row, output, total);
    }
  }
}

}  // namespace cobatch::cuda
