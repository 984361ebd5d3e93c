// Rows times one panel of 64 outputs: the inner kernel of matrix products and of attention.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>

#include "engine/kernels/cpu/coded_lines.h"
#include "engine/kernels/cpu/lanes.h"
#include "engine/kernels/sum_order.h"

COBATCH_BEGIN_TARGET
namespace cobatch::COBATCH_TARGET {

constexpr size_t kTileRows = 6;
constexpr size_t kCacheLine = 64;
constexpr size_t kPairLines = kPanelWidth * sizeof(OperandPair) / kCacheLine;

struct PanelProduct {
  std::span<const Operand* const> x;  // rows of 2 * pairs operands
  Panel panel;
  size_t pairs;
  size_t outputs;  // the columns that matter; all 64 may be written
  SumOrder order;
  float* sums;  // [rows][sums_stride]
  size_t sums_stride;
  Panel upcoming;  // the panel that comes next, to prefetch
};

// A few rows over one block of the summed axis.
struct Tile {
  size_t first_row;
  size_t first_pair;
  size_t end_pair;
  const OperandPair* weights;  // from first_pair on
  const uint8_t* prefetch;     // this tile's share of the next block
  size_t prefetch_step;        // bytes of that share for each cache line of weights that the tile uses
};

template <size_t kRows, size_t kChains>
constexpr size_t kTileVectors =
    std::min(kPanelWidth / kLanes, std::bit_floor(kAccumulators / kRows / kChains));

// Where a tile gets its weights: from lines of operands,
struct PlainSource {
  static constexpr size_t kShrink = 1;  // of a line in memory
  const OperandPair* line;

  HWY_INLINE PlainSource(const PanelProduct&, const Tile& tile, size_t column)
      : line(tile.weights + column) {}
  HWY_INLINE const OperandPair* next() { return std::exchange(line, line + kPanelWidth); }
};

// or, if it is as wide as the panel, from codes, which it widens as it goes.
template <class Widener>
struct CodedSource {
  static constexpr size_t kShrink = sizeof(OperandPair) / Widener::kFormat.pair_bytes();
  CodedLines<Widener> lines;
  alignas(kCacheLine) OperandPair line[kPanelWidth];

  HWY_INLINE CodedSource(const PanelProduct& product, const Tile& tile, size_t)
      : lines(product.panel, tile.first_pair) {}
  HWY_INLINE const OperandPair* next() {
    lines.widen_next(line);
    return line;
  }
};

// Keeps the sums of kRows rows by some vectors of outputs in registers for a whole block.
template <size_t kRows, size_t kChains = 1, class Source = PlainSource>
HWY_INLINE void multiply_tile(const PanelProduct& product, const Tile& tile) {
  constexpr size_t kVectors = kTileVectors<kRows, kChains>;
  constexpr size_t kLines = kVectors * sizeof(Vector) / kCacheLine / Source::kShrink;
  const Operand* x[kRows];
  for (size_t r = 0; r < kRows; ++r) x[r] = product.x[tile.first_row + r];
  const uint8_t* prefetch = tile.prefetch;
  const size_t prefetch_step = tile.prefetch_step * Source::kShrink;

  const size_t outputs = kVectors * kLanes == kPanelWidth ? kPanelWidth : product.outputs;
  for (size_t column = 0; column < outputs; column += kVectors * kLanes) {
    Vector sums[kChains][kRows][kVectors];
#pragma GCC unroll 32
    for (size_t i = 0; i < kChains * kRows * kVectors; ++i) {
      sums[i / (kRows * kVectors)][i / kVectors % kRows][i % kVectors] = hn::Zero(Floats());
    }
    Source weights(product, tile, column);
    for (size_t pair = tile.first_pair; pair < tile.end_pair; pair += kChains) {
#pragma GCC unroll 8
      for (size_t line = 0; line < kLines * kChains; ++line) {
        __builtin_prefetch(prefetch);
        prefetch += prefetch_step;
      }
      multiply_pair(x, pair, weights.next(), sums[0]);
      if (kChains == 2 && pair + 1 < tile.end_pair)
        multiply_pair(x, pair + 1, weights.next(), sums[kChains - 1]);
    }
    float* totals = product.sums + tile.first_row * product.sums_stride + column;
#pragma GCC unroll 8
    for (size_t r = 0; r < kRows; ++r, totals += product.sums_stride) {
#pragma GCC unroll 16
      for (size_t v = 0; v < kVectors; ++v) {
        Vector sum = kChains == 2 ? hn::Add(sums[0][r][v], sums[kChains - 1][r][v]) : sums[0][r][v];
        if (tile.first_pair != 0) sum = hn::Add(hn::LoadU(Floats(), totals + v * kLanes), sum);
        hn::StoreU(sum, Floats(), totals + v * kLanes);
      }
    }
  }
}

// While the tiles work on one block of weights, they share the fetching of the next, also with `other_passes`
// over the block.
HWY_INLINE Tile first_tile(const PanelProduct& product, size_t first_pair, size_t end_pair,
                           const OperandPair* weights, size_t other_passes = 0) {
  const size_t passes = ceil_div(product.x.size(), kTileRows) + other_passes;
  const size_t step = ceil_div(Panel::line_bytes(product.panel.format) / kPairLines, passes);
  const uint8_t* next = end_pair < product.pairs ? product.panel.line(end_pair) : product.upcoming.data;
  return {0, first_pair, end_pair, weights, next, step};
}

// `count` tiles, one below the other. Returns the tile after them.
template <size_t kRows, size_t kChains = 1, class Source = PlainSource>
HWY_NOINLINE Tile multiply_run(const PanelProduct& product, Tile tile, size_t count) {
  for (; count > 0; --count) {
    multiply_tile<kRows, kChains, Source>(product, tile);
    tile.first_row += kRows;
    tile.prefetch += (tile.end_pair - tile.first_pair) * kPairLines * tile.prefetch_step;
  }
  return tile;
}

inline void multiply_tiles(const PanelProduct& product, Tile tile) {
  static constexpr std::array kRuns{multiply_run<1>, multiply_run<2>, multiply_run<3>,
                                    multiply_run<4>, multiply_run<5>, multiply_run<kTileRows>};
  const size_t rows = product.x.size();
  const size_t tiles = ceil_div(rows, kTileRows);
  const size_t height = rows / tiles;  // even heights: 8 rows are 4 + 4
  const size_t taller = rows % tiles;
  if (taller > 0) tile = kRuns[height](product, tile, taller);
  (product.order.chains == 2 ? multiply_run<1, 2> : kRuns[height - 1])(product, tile, tiles - taller);
}

// For more than one row, a coded block is widened once for all.
template <class Widener>
HWY_NOINLINE void multiply_coded(const PanelProduct& product, size_t first_pair, size_t end_pair) {
  static_assert(kTileVectors<1, 1> * kLanes == kPanelWidth);
  alignas(kCacheLine) OperandPair block[kLargestBlock / 2][kPanelWidth];
  if (product.x.size() == 1 && product.order.chains == 1) {
    multiply_run<1, 1, CodedSource<Widener>>(product, first_tile(product, first_pair, end_pair, nullptr), 1);
    return;
  }
  Tile tile = first_tile(product, first_pair, end_pair, block[0], 1);
  CodedLines<Widener> lines(product.panel, first_pair);
  for (size_t pair = first_pair; pair < end_pair; ++pair) {
    __builtin_prefetch(tile.prefetch);
    tile.prefetch += kPairLines * tile.prefetch_step;
    lines.widen_next(block[pair - first_pair]);
  }
  multiply_tiles(product, tile);
}

inline void multiply_panel(const PanelProduct& product) {
  for (size_t first = 0; first < product.pairs; first += product.order.block / 2) {
    const size_t end = std::min(product.pairs, first + product.order.block / 2);
    if (product.panel.format.encoding == Encoding::kFp8) {
      multiply_coded<Fp8Widener>(product, first, end);
    } else if (product.panel.format.encoding == Encoding::kMxfp4) {
      multiply_coded<Mxfp4Widener>(product, first, end);
    } else {
      multiply_tiles(product, first_tile(product, first, end,
                                         reinterpret_cast<const OperandPair*>(product.panel.line(first))));
    }
  }
}

}  // namespace cobatch::COBATCH_TARGET
COBATCH_END_TARGET
