#pragma once

#include "harness/targets/outside_target.h"

namespace cobatch {

// Starts the program and greets it. It runs until the target is destroyed.
std::shared_ptr<const OutsideTarget> start_program(const ProgramSpec& spec, const OutsideOptions& options);

}  // namespace cobatch
