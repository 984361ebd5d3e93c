// Any program that links the shim has it for its GPU, unless COBATCH_REAL_GPU is set.
#include <cstdlib>

#include "tests/cuda/shim/host_device.h"

namespace cobatch::shim {
namespace {

[[maybe_unused]] const bool installed = [] {
  if (std::getenv("COBATCH_REAL_GPU") != nullptr) return false;
  cuda::replace_device(host_device());
  return true;
}();

}  // namespace
}  // namespace cobatch::shim
