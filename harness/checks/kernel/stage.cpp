#include "harness/checks/kernel/stage.h"

#include <algorithm>
#include <cstring>

#include "engine/base/text.h"

namespace cobatch::kernel {
namespace {

constexpr size_t kGuardBytes = 1024;
constexpr size_t kSlackBytes = size_t{1} << 20;  // so that an overrun by a whole tile spares the heap

}  // namespace

Stage::Stage(Call call) : call_(std::move(call)) {
  for (size_t i = 0; i < call_.tensors.size(); ++i) {
    if (call_.tensors[i].role == Role::kWeights) frame(i);
  }
}

void Stage::begin(const Batch& batch) {
  call_.threads = batch.threads;
  if (dirt_ == static_cast<std::byte>(batch.dirt) && offset_ == batch.offset) return;
  dirt_ = static_cast<std::byte>(batch.dirt);
  offset_ = batch.offset;
  weights_changed();
  for (size_t i = 0; i < call_.tensors.size(); ++i) {
    const Tensor& tensor = call_.tensors[i];
    if (tensor.role != Role::kWeights) continue;
    std::memmove(tensor.memory.data() + kGuardBytes + offset_ * size_of(tensor.dtype), tensor.at(0),
                 tensor.bytes());
    frame(i);
  }
}

const Tensor& Stage::place(size_t index, size_t rows) {
  Tensor& tensor = call_.tensors[index];
  tensor.dims[0] = rows;
  frame(index);
  if (tensor.role >= Role::kOutput) std::memset(tensor.at(0), static_cast<int>(dirt_), tensor.bytes());
  return tensor;
}

void Stage::frame(size_t index) {
  Tensor& tensor = call_.tensors[index];
  tensor.start = kGuardBytes + (tensor.dtype == Dtype::kBytes ? 0 : offset_ * size_of(tensor.dtype));
  const size_t end = tensor.start + tensor.bytes();
  if (!tensor.owner || tensor.owner->bytes() < end + kSlackBytes) {
    const size_t room = 2 * kSlackBytes + end * (tensor.role == Role::kWeights ? 1 : 2);
    check_fits_in_memory(fmt::format("the array '{}'", tensor.name), static_cast<double>(end));
    tensor.owner = std::make_shared<Buffer>(host_buffer(room));
  }
  tensor.memory = {tensor.owner->as<std::byte>(), end + kGuardBytes};
  std::memset(tensor.memory.data(), static_cast<int>(guard_of(tensor)), tensor.start);
  std::memset(&tensor.memory[end], static_cast<int>(guard_of(tensor)), kGuardBytes);
}

// The usual dirt is zero, which is also what a stray write most often writes.
std::byte Stage::guard_of(const Tensor& tensor) const {
  return tensor.role >= Role::kOutput ? std::byte{0xa5} : dirt_;
}

std::optional<std::string> Stage::overrun() const {
  for (const Tensor& tensor : call_.tensors) {
    std::byte intact[kGuardBytes];
    std::memset(intact, static_cast<int>(guard_of(tensor)), kGuardBytes);
    for (const bool past : {true, false}) {
      const std::byte* guard = past ? tensor.at(0) + tensor.bytes() : tensor.at(0) - kGuardBytes;
      if (std::memcmp(guard, intact, kGuardBytes) == 0) continue;
      const size_t changed = kGuardBytes - std::count(guard, guard + kGuardBytes, intact[0]);
      return fmt::format("{} {} of {}", counted(changed, "byte"), past ? "past the end" : "before the start",
                         tensor.name);
    }
  }
  return std::nullopt;
}

}  // namespace cobatch::kernel
