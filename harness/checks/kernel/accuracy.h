#pragma once

#include <optional>
#include <string>

#include "harness/checks/kernel/rig.h"

namespace cobatch::kernel {

// The output of a call that is furthest from float64.
struct Inaccuracy {
  double error = 0;  // 1 is the most allowed; infinite for an output that is not finite
  std::string text;
};

// Judges some rows of the rig's last call. `precision` is what the operands of products may be rounded to. An
// op without a definition gives a result only if an output is not finite.
std::optional<Inaccuracy> judge_accuracy(const Rig& rig, Dtype precision);

}  // namespace cobatch::kernel
