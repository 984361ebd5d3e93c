#pragma once

#include <optional>
#include <string>

#include "engine/base/error.h"
#include "engine/base/memory.h"
#include "engine/kernels/cuda/calls.h"

namespace cobatch::cuda {

// All that the backend asks of a GPU. Each host thread has a queue of its own: calls join it and return at
// once, and the device works through it in order. A failure is a RunError.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;
  virtual size_t multiprocessors() const = 0;
  virtual size_t free_bytes() const = 0;

  // Device memory. Its release joins the queue too.
  virtual Buffer allocate(size_t bytes) = 0;

  // Host memory that copies may use. It must outlive them.
  virtual Buffer allocate_pinned(size_t bytes) = 0;

  // Between device memory and pinned memory, either way.
  virtual void copy(RowsOf<const std::byte> from, std::byte* to) = 0;

  virtual void launch(const Grid& grid, const Call& call) = 0;

  // y = x . transpose(weights) by cuBLAS, in whatever order it likes.
  virtual void library_product(RowsOf<const Bf16> x, RowsOf<const Bf16> weights, Rows y) = 0;

  // Returns when this thread's queue is empty.
  virtual void wait() = 0;

 protected:
  RunError out_of_memory(size_t bytes) const {
    return RunError("out of device memory: {} more bytes were needed, and {} has {} free", bytes, name(),
                    free_bytes());
  }
};

// The first GPU, opened on first use. Throws a RunError that says why there is none.
Device& device();

// That reason, if there is one.
std::optional<std::string> obstacle();

// Makes device() return a stand-in. Call it before any thread uses the backend.
void replace_device(Device& replacement);

// Defined in driver/, or by absent.cpp in a build without the CUDA Toolkit.
Device& open_gpu();

}  // namespace cobatch::cuda
