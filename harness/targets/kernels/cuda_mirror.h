#pragma once

#include <string>
#include <vector>

#include "harness/targets/kernels/kernel.h"
#include "harness/targets/kernels/library.h"

namespace cobatch::kernel {

// Copies of a call's tensors on CUDA device 0, guards and misalignment included. The driver is loaded at run
// time, so a build without CUDA can check CUDA plugins.
class CudaMirror {
 public:
  CudaMirror();  // a RunError if there is no device
  CudaMirror(const CudaMirror&) = delete;
  CudaMirror& operator=(const CudaMirror&) = delete;
  ~CudaMirror();

  std::string device_name() const;

  // Returns where each array starts on the device.
  std::vector<void*> upload(const Call& call);
  void wait() const;
  void download(const Call& call) const;

 private:
  struct Allocation {
    std::byte* address = nullptr;
    size_t bytes = 0;
  };

  template <class Error = RunError, class... Args>
  void drive(const char* function, Args... args) const;

  Library driver_;
  int device_ = 0;
  void* context_ = nullptr;
  std::vector<Allocation> allocations_;  // one per tensor
  uint64_t weights_id_ = 0;
};

}  // namespace cobatch::kernel
