#pragma once

#include "engine/kernels/cuda/device.h"

namespace cobatch::shim {

// A GPU played by the host. Queued work runs only at a wait or a release, and fresh memory is full of NaN.
// Under ASan the host cannot touch device memory, and a kernel cannot be handed host memory.
//
// It does not cover nvcc's arithmetic, the runtime's calls or cuBLAS, for which a plain product stands in.
cuda::Device& host_device();

// How often this thread has waited for it.
size_t waits();

}  // namespace cobatch::shim
