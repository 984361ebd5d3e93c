#pragma once

#include "engine/base/function_ref.h"
#include "harness/checks/hunt/workload.h"

namespace cobatch {

// Takes away requests, events and tokens for as long as the workload still fails. Of the result, no single
// request can go. `longest` bounds a request's positions.
Workload shrink(Workload workload, size_t longest, FunctionRef<bool(const Workload&)> fails);

}  // namespace cobatch
