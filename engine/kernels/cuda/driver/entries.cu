// The only file that nvcc compiles.
#include "engine/kernels/cuda/device/kernels.h"
#include "engine/kernels/cuda/driver/entries.h"

namespace cobatch::cuda {

template <class Kernel>
constexpr uint32_t kMostThreads = std::is_base_of_v<ManyRows, Kernel> ? ManyRows::kThreads : kBlockThreads;

template <class Kernel>
__global__ void __launch_bounds__(kMostThreads<Kernel>, 2) entry(const __grid_constant__ Kernel call) {
  extern __shared__ __align__(16) std::byte shared[];
  run(call, shared);
}

template <class... Kernels>
Entries entries_of(const std::variant<Kernels...>*) {
  return {reinterpret_cast<const void*>(entry<Kernels>)...};
}

Entries kernel_entries() { return entries_of(static_cast<const Call*>(nullptr)); }

}  // namespace cobatch::cuda
