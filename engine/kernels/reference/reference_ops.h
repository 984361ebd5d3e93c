#pragma once

#include <memory>

#include "engine/base/team.h"
#include "engine/kernels/ops.h"
#include "engine/kernels/sum_order.h"

namespace cobatch {

// Plain scalar kernels. They define the bits that every other kernel must give.
std::unique_ptr<Ops> make_reference_ops(KernelMode mode, Team team);

}  // namespace cobatch
