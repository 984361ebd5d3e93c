#pragma once

#include "harness/checks/hunt/workload.h"

namespace cobatch {

// Takes from a workload what the target cannot do.
void confine(Workload& workload, const Reach& reach, size_t max_positions);

}  // namespace cobatch
