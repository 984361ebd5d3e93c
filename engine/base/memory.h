#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

namespace cobatch {

// Uninitialised bytes, with the function that gives them back to the host or device they came from.
class Buffer {
 public:
  Buffer() = default;
  Buffer(void* data, size_t bytes, void (*release)(void*)) : data_(data, release), bytes_(bytes) {}

  template <class T>
  T* as() const {
    return static_cast<T*>(data_.get());
  }
  size_t bytes() const { return bytes_; }

 private:
  std::unique_ptr<void, void (*)(void*)> data_{nullptr, nullptr};
  size_t bytes_ = 0;
};

// Aligned to a cache line; large buffers ask for huge pages.
Buffer host_buffer(size_t bytes);

// Throws a RunError if `what` cannot fit in this machine, instead of being killed halfway through.
void check_fits_in_memory(std::string_view what, double bytes);

}  // namespace cobatch
