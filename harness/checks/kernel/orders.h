#pragma once

#include <string>
#include <vector>

#include "harness/checks/kernel/rig.h"

namespace cobatch::kernel {

// One output of one call.
struct Spot {
  Batch batch;
  size_t row = 0;
  size_t column = 0;
};

// The order of additions behind each spot, in words. Empty unless the op is a plain sum.
std::vector<std::string> describe_orders(Rig& rig, const Spot& one, const Spot& other);

}  // namespace cobatch::kernel
