// The Device of the CUDA runtime. A host thread's queue is its per-thread stream.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <map>
#include <mutex>

#include "engine/base/error.h"
#include "engine/kernels/cuda/device.h"
#include "engine/kernels/cuda/driver/cublas.h"
#include "engine/kernels/cuda/driver/entries.h"

namespace cobatch::cuda {
namespace {

void check(const char* call, cudaError_t status) {
  if (status != cudaSuccess) throw RunError("{} failed: {}", call, cudaGetErrorString(status));
}

// Pinning takes milliseconds, and every run of an engine needs some pinned memory, so none is given back.
class PinnedPool {
 public:
  static Buffer take(size_t wanted) {
    const size_t bytes = std::bit_ceil(wanted);
    const std::scoped_lock lock(mutex);
    const auto idle = std::ranges::find_if(
        blocks, [&](const auto& block) { return !block.second.taken && block.second.bytes == bytes; });
    void* data = idle != blocks.end() ? idle->first : nullptr;
    if (data == nullptr) {
      const cudaError_t status = cudaMallocHost(&data, bytes);
      if (status == cudaErrorMemoryAllocation)
        throw RunError("out of pinned host memory: {} more bytes were needed", bytes);
      check("cudaMallocHost", status);
    }
    blocks[data] = {bytes, true};
    return {data, bytes, give_back};
  }

 private:
  struct Block {
    size_t bytes;
    bool taken;
  };

  static void give_back(void* data) {
    const std::scoped_lock lock(mutex);
    blocks[data].taken = false;
  }

  static inline std::mutex mutex;
  static inline std::map<void*, Block> blocks;
};

cudaDeviceProp find_gpu() {
  int driver = 0;
  check("cudaDriverGetVersion", cudaDriverGetVersion(&driver));
  if (driver == 0) throw RunError("CUDA cannot run: this machine has no NVIDIA driver");
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess)
    throw RunError("CUDA cannot run: {}", cudaGetErrorString(status));
  cudaDeviceProp properties{};
  check("cudaGetDeviceProperties", cudaGetDeviceProperties(&properties, 0));
  if (properties.major < 8) {
    throw RunError("CUDA cannot run: {} has compute capability {}.{}, and the kernels need 8.0",
                   static_cast<const char*>(properties.name), properties.major, properties.minor);
  }
  if (properties.memoryPoolsSupported == 0)
    throw RunError("CUDA cannot run: this GPU's driver has no stream-ordered allocator");
  return properties;
}

class Gpu final : public Device {
 public:
  Gpu() {
    uint64_t keep_all = UINT64_MAX;  // or every wait would hand freed memory back to the driver
    check("cudaDeviceGetDefaultMemPool", cudaDeviceGetDefaultMemPool(&pool_, 0));
    check("cudaMemPoolSetAttribute",
          cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keep_all));
    for (const void* entry : entries_) {
      check("cudaFuncSetAttribute",
            cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 static_cast<int>(properties_.sharedMemPerBlockOptin)));
    }
  }

  std::string name() const override { return properties_.name; }
  size_t multiprocessors() const override { return properties_.multiProcessorCount; }

  size_t free_bytes() const override {
    size_t free = 0;
    size_t total = 0;
    check("cudaStreamSynchronize", cudaStreamSynchronize(cudaStreamPerThread));
    check("cudaMemPoolTrimTo", cudaMemPoolTrimTo(pool_, 0));
    check("cudaMemGetInfo", cudaMemGetInfo(&free, &total));
    return free;
  }

  Buffer allocate(size_t bytes) override {
    void* data = nullptr;
    const cudaError_t status = cudaMallocAsync(&data, std::max<size_t>(bytes, 1), cudaStreamPerThread);
    if (status == cudaErrorMemoryAllocation) throw out_of_memory(bytes);
    check("cudaMallocAsync", status);
    return {data, bytes, release};
  }

  Buffer allocate_pinned(size_t bytes) override { return PinnedPool::take(bytes); }

  void copy(RowsOf<const std::byte> from, std::byte* to) override {
    if (from.count == 1 || from.stride == from.width) {
      check("cudaMemcpyAsync",
            cudaMemcpyAsync(to, from.data, from.count * from.width, cudaMemcpyDefault, cudaStreamPerThread));
    } else {
      check("cudaMemcpy2DAsync", cudaMemcpy2DAsync(to, from.width, from.data, from.stride, from.width,
                                                   from.count, cudaMemcpyDefault, cudaStreamPerThread));
    }
  }

  void launch(const Grid& grid, const Call& call) override {
    if (grid.blocks > INT32_MAX)
      throw RunError("a kernel would need {} blocks, more than CUDA has", grid.blocks);
    Call own = call;
    void* argument = std::visit([](auto& kernel) -> void* { return &kernel; }, own);
    check("cudaLaunchKernel", cudaLaunchKernel(entries_[call.index()], dim3(grid.blocks), dim3(grid.threads),
                                               &argument, grid.shared_bytes, cudaStreamPerThread));
  }

  void library_product(RowsOf<const Bf16> x, RowsOf<const Bf16> weights, Rows y) override {
    cublas_product(x, weights, y);
  }

  void wait() override { check("cudaStreamSynchronize", cudaStreamSynchronize(cudaStreamPerThread)); }

 private:
  // A destructor calls this, so it cannot throw.
  static void release(void* data) {
    const cudaError_t status = cudaFreeAsync(data, cudaStreamPerThread);
    if (status != cudaSuccess && status != cudaErrorCudartUnloading)
      std::fprintf(stderr, "cobatch: cudaFreeAsync failed: %s\n", cudaGetErrorString(status));
  }

  cudaDeviceProp properties_ = find_gpu();
  Entries entries_ = kernel_entries();
  cudaMemPool_t pool_ = nullptr;
};

}  // namespace

Device& open_gpu() {
  static Gpu gpu;
  return gpu;
}

}  // namespace cobatch::cuda
