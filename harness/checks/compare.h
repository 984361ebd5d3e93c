#pragma once

#include <optional>
#include <span>

#include "harness/targets/trace.h"

namespace cobatch {

struct Difference {
  size_t member = 0;
  // The earliest token, then its earliest op. All that came before was identical, so this op got identical
  // inputs.
  Location first;
  Depth depth = Depth::kTensors;
};

// Compares every visit of `trace` with the baseline's visit of the same tokens. Once the answers have parted,
// the visits have nothing to be compared with.
std::optional<Difference> compare(const Trace& baseline, const Trace& trace, std::span<const Point> points);

// Fills in finding.spread.
void map_spread(const Trace& baseline, const Trace& trace, std::span<const Point> points, Finding& finding);

// The index of the first token that differs, or the shorter length.
size_t parting_index(std::span<const Token> first, std::span<const Token> second);

}  // namespace cobatch
