#pragma once

#include <vector>

#include "harness/checks/kernel/job.h"

namespace cobatch::kernel {

// The sizes that a job tries, each list ascending.
struct Plan {
  Plan(const Settings& settings, size_t row_cost);

  size_t swept = 0;
  std::vector<size_t> rows;    // every count up to `swept`, then edges
  std::vector<size_t> spots;   // a few of them, for checks that try many variants of a call
  std::vector<size_t> coarse;  // every count up to 64, then edges
};

// The sizes from `least` to `most`, with both ends. Empty if `most` is the smaller.
std::vector<size_t> between(const std::vector<size_t>& sizes, size_t least, size_t most);

}  // namespace cobatch::kernel
