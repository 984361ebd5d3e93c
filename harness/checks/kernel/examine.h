// All checks of one op, dtype and shape. They cover the sizes of the plan, on inputs of our own making; a
// kernel that switches on some other property of its data can escape them.
#pragma once

#include <string>

#include "harness/checks/kernel/rig.h"

namespace cobatch::kernel {

Result examine(Kernel& kernel, const Job& job, const Watcher& watcher);

// The result of a job whose kernel crashed, hung or gave up in this call. `what` completes "it ...".
Result broken_result(const Job& job, const Batch& batch, const std::string& what);

// A safetensors file with the arrays of a finding's calls, as "reference.NAME" and "call.NAME". A call that
// broke has only its inputs.
std::string dump_calls(Kernel& kernel, const Job& job, const Finding& finding, const Watcher& watcher);

}  // namespace cobatch::kernel
