#include "engine/kernels/backend.h"

#include "engine/kernels/cuda/cuda_ops.h"
#include "engine/kernels/cuda/device.h"

namespace cobatch {

std::optional<std::string> backend_obstacle(Backend backend) {
  return backend == Backend::kCuda ? cuda::obstacle() : std::nullopt;
}

std::string device_name(Backend backend) {
  return backend == Backend::kCuda ? cuda::device().name() : std::string(name_of(backend));
}

std::unique_ptr<Ops> make_ops(Backend backend, Isa isa, KernelMode mode, Team team) {
  std::unique_ptr<Ops> host = make_cpu_ops(isa, mode, team);
  return backend == Backend::kCuda ? make_cuda_ops(mode, std::move(host), team) : std::move(host);
}

}  // namespace cobatch
