#pragma once

#include <cstddef>

#include "engine/base/function_ref.h"
#include "engine/kernels/cuda/calls.h"

namespace cobatch::shim {

// Runs kernel(shared memory) in every thread of a grid, behind the functions of device/simt.h. One launch at
// a time. It provokes what a GPU merely allows:
// - a warp runs as far ahead of the others as barriers let it, and launches take turns to go in reverse order
// - shared memory starts as NaN, and so is the target of a background copy until it is awaited
// It throws a RunError for a barrier or shuffle that some threads miss, a misaligned load, or too large a
// block.
void run_grid(const cuda::Grid& grid, FunctionRef<void(std::byte*)> kernel);

// The kernels of engine/kernels/cuda/device, compiled for the host.
void run_kernel(const cuda::Grid& grid, const cuda::Call& call);

}  // namespace cobatch::shim
