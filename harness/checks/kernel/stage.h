#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/targets/kernels/kernel.h"

namespace cobatch::kernel {

// The memory of calls. Every array lies between guards, which show a write beyond it and feed dirt to a read.
class Stage {
 public:
  // Only weights come with their first dimension. They get their memory at once, and keep their values.
  explicit Stage(Call call);

  // Starts the next call. Every tensor but the weights must then be placed.
  void begin(const Batch& batch);
  const Tensor& place(size_t index, size_t rows);

  const Call& call() const { return call_; }
  void weights_changed() { call_.weights_id = new_weights_id(); }

  // Such as "12 bytes past the end of y".
  std::optional<std::string> overrun() const;

 private:
  void frame(size_t index);
  std::byte guard_of(const Tensor& tensor) const;

  Call call_;

  std::byte dirt_{};
  size_t offset_ = 0;
};

}  // namespace cobatch::kernel
