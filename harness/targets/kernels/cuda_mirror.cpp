#include "harness/targets/kernels/cuda_mirror.h"

#include <algorithm>

namespace cobatch::kernel {
namespace {

Library open_driver() {
  try {
    return Library("libcuda.so.1");
  } catch (const InputError& error) {
    throw RunError("the plugin needs a CUDA driver: {}", error.what());
  }
}

}  // namespace

template <class Error, class... Args>
void CudaMirror::drive(const char* function, Args... args) const {
  const int status = driver_.require<int(Args...)>(function)(args...);
  if (status == 0) return;
  const std::string text = fmt::format("{} gave CUDA error {}", function, status);
  if constexpr (std::is_same_v<Error, Failed>) {
    throw Failed(text);
  } else {
    throw RunError("cannot use the GPU: {}", text);
  }
}

CudaMirror::CudaMirror() : driver_(open_driver()) {
  drive("cuInit", 0U);
  drive("cuDeviceGet", &device_, 0);
  drive("cuDevicePrimaryCtxRetain", &context_, device_);
  drive("cuCtxSetCurrent", context_);
}

CudaMirror::~CudaMirror() {
  auto* release = driver_.find<int(std::byte*)>("cuMemFree_v2");
  for (const Allocation& allocation : allocations_) release(allocation.address);
}

std::string CudaMirror::device_name() const {
  char name[256] = {};
  int version = 0;
  drive("cuDeviceGetName", &name[0], int{sizeof(name)} - 1, device_);
  drive("cuDriverGetVersion", &version);
  return fmt::format("{} (CUDA driver {}.{})", &name[0], version / 1000, version % 1000 / 10);
}

std::vector<void*> CudaMirror::upload(const Call& call) {
  drive("cuCtxSetCurrent", context_);  // the engine calls from several threads
  allocations_.resize(std::max(allocations_.size(), call.tensors.size()));
  const bool same_weights = std::exchange(weights_id_, call.weights_id) == call.weights_id;
  std::vector<void*> arrays;
  for (const Tensor& tensor : call.tensors) {
    Allocation& allocation = allocations_[arrays.size()];
    if (allocation.bytes < tensor.memory.size()) {
      if (allocation.address != nullptr) drive("cuMemFree_v2", std::exchange(allocation, {}).address);
      const size_t bytes = tensor.memory.size() * (tensor.role == Role::kWeights ? 1 : 2);
      drive("cuMemAlloc_v2", &allocation.address, bytes);
      allocation.bytes = bytes;
    }
    if (tensor.role != Role::kWeights || !same_weights)
      drive("cuMemcpyHtoD_v2", allocation.address, tensor.memory.data(), tensor.memory.size());
    arrays.push_back(allocation.address + tensor.start);
  }
  wait();  // a copy from pageable memory may still be under way, and the plugin may use another stream
  return arrays;
}

void CudaMirror::wait() const { drive<Failed>("cuCtxSynchronize"); }

void CudaMirror::download(const Call& call) const {
  for (size_t i = 0; i < call.tensors.size(); ++i) {
    const Tensor& tensor = call.tensors[i];
    if (tensor.role != Role::kWeights)
      drive("cuMemcpyDtoH_v2", tensor.memory.data(), allocations_[i].address, tensor.memory.size());
  }
}

}  // namespace cobatch::kernel
