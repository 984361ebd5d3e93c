#pragma once

#include <bit>
#include <cstdint>

#include "engine/base/rows.h"

namespace cobatch {

// kLongest fills each request's chunk up to the longest of the step. The others add rows at the step's end.
enum class PadTo : uint8_t { kMultiple, kPowerOfTwo, kLongest };

// Rows of token 0 that go through the model and the router like any other, but attend to nothing.
struct PaddingRule {
  PadTo kind = PadTo::kMultiple;
  size_t multiple = 1;

  bool operator==(const PaddingRule&) const = default;
  size_t bucket(size_t rows) const {
    return kind == PadTo::kPowerOfTwo ? std::bit_ceil(rows) : round_up(rows, multiple);
  }
  bool pads() const { return kind != PadTo::kMultiple || multiple > 1; }
};

}  // namespace cobatch
