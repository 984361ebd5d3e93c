#pragma once

#include <span>
#include <vector>

#include "engine/kernels/cuda/device.h"

namespace cobatch::cuda {

// One engine's use of the device: launches, and copies through pinned memory that never wait for it.
class Queue {
 public:
  explicit Queue(Device& device) : device_(device) {}
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  Device& device() const { return device_; }

  void launch(const Grid& grid, const Call& call) {
    if (grid.blocks > 0) device_.launch(grid, call);
  }
  template <class Kernel>
  void for_each_value(const Kernel& call) {
    launch(grid_over(call.y), call);
  }

  // Grows the buffer if it must, and then loses its content.
  template <class T>
  T* reserve(Buffer& buffer, size_t count) {
    if (buffer.bytes() < count * sizeof(T)) {
      buffer = {};
      buffer = device_.allocate(count * sizeof(T));
    }
    return buffer.as<T>();
  }

  // As in DeviceLink.
  void upload(std::span<const std::byte> from, void* to);
  template <class T>
  RowsOf<const T> fetch(RowsOf<const T> rows) {
    const std::byte* copy = fetch_bytes({reinterpret_cast<const std::byte*>(rows.data), rows.count,
                                         rows.width * sizeof(T), rows.stride * sizeof(T)});
    return {reinterpret_cast<const T*>(copy), rows.count, rows.width};
  }
  void wait();
  void recycle();
  size_t staged_bytes() const { return staged_bytes_; }

 private:
  const std::byte* fetch_bytes(RowsOf<const std::byte> rows);
  std::byte* stage(size_t bytes);

  Device& device_;
  std::vector<Buffer> chunks_;  // pinned
  size_t chunk_ = 0;
  size_t used_bytes_ = 0;  // of that chunk
  size_t staged_bytes_ = 0;
  bool copying_ = false;
};

// The device's copy of a small host table. Every layer of a step brings the same tables, so one is sent only
// when it has changed.
class Mirror {
 public:
  template <class T>
  const T* of(Queue& queue, std::span<const T> table) {
    return static_cast<const T*>(update(queue, std::as_bytes(table)));
  }

 private:
  const void* update(Queue& queue, std::span<const std::byte> bytes);

  std::vector<std::byte> sent_;
  Buffer copy_;
};

}  // namespace cobatch::cuda
