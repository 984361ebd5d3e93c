#pragma once

#include <memory>

#include "engine/base/team.h"
#include "engine/kernels/ops.h"
#include "engine/kernels/sum_order.h"

namespace cobatch {

// Kernels on the GPU. `host` runs the experts that stay on the CPU, and `team` packs weights. Throws a
// RunError that says why, if CUDA cannot run here.
std::unique_ptr<Ops> make_cuda_ops(KernelMode mode, std::unique_ptr<Ops> host, Team team);

}  // namespace cobatch
