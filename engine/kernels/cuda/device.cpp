#include "engine/kernels/cuda/device.h"

#include "engine/base/error.h"

namespace cobatch::cuda {
namespace {

Device* stand_in = nullptr;

}  // namespace

Device& device() { return stand_in != nullptr ? *stand_in : open_gpu(); }

std::optional<std::string> obstacle() {
  try {
    device();
    return std::nullopt;
  } catch (const RunError& error) {
    return error.what();
  }
}

void replace_device(Device& replacement) { stand_in = &replacement; }

}  // namespace cobatch::cuda
