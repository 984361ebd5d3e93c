#pragma once

#include <array>

#include "engine/kernels/cuda/calls.h"

namespace cobatch::cuda {

// The kernel of each alternative of Call, as cudaLaunchKernel takes it.
using Entries = std::array<const void*, std::variant_size_v<Call>>;
Entries kernel_entries();

}  // namespace cobatch::cuda
