#include "engine/base/error.h"
#include "engine/kernels/cuda/device.h"

namespace cobatch::cuda {

Device& open_gpu() { throw RunError("CUDA cannot run: cobatch was built without the CUDA Toolkit"); }

}  // namespace cobatch::cuda
