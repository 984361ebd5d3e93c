// The orders of addition that a kernel may take. The adaptive ones follow shapes alone, so their results
// too are the same on every CPU.
#pragma once

#include <algorithm>
#include <cstdint>

#include "engine/base/names.h"
#include "engine/base/rows.h"
#include "engine/numerics/contract.h"

namespace cobatch {

enum class KernelMode : uint8_t { kInvariant, kAdaptive };
constexpr auto enum_names(KernelMode) { return spellings("invariant", "adaptive"); }

// Terms are taken in pairs, the odd index first. Within a block, pair p extends chain p mod `chains`, and the
// chains are then added. Blocks are added left to right.
struct SumOrder {
  size_t block = kProductBlock;  // even
  size_t chains = 1;             // 1 or 2
};

constexpr size_t kLargestBlock = 1024;

// Adaptive, as tuned GEMM libraries do it: a lone row hides the latency of its FMAs behind a second chain,
// and the fewer the rows, the more pieces the summed axis is cut into.
constexpr SumOrder product_order(KernelMode mode, size_t rows, size_t inputs) {
  if (mode == KernelMode::kInvariant) return {};
  const size_t span = std::min<size_t>(inputs, kLargestBlock);
  if (rows == 1) return {round_up(span, 2), 2};
  const size_t pieces = rows <= 4 ? 8 : rows <= 16 ? 4 : rows <= 64 ? 2 : 1;
  return {round_up(ceil_div(span, pieces), 2), 1};
}

// Adaptive, as in flash decoding: the fewer the rows of the step, the more splits of the keys.
constexpr size_t key_block(KernelMode mode, size_t step_rows) {
  if (mode == KernelMode::kInvariant) return kKeyBlock;
  return step_rows == 1 ? 32 : step_rows <= 4 ? 64 : step_rows <= 16 ? 128 : kKeyBlock;
}

}  // namespace cobatch
