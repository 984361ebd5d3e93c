#pragma once

#include <cstdint>
#include <span>

namespace cobatch {

// What one layer's routing decided at each position of a request. It is paged with the keys and values, so it
// survives a prefix hit and a rollback as they do.
struct RoutingLog {
  static constexpr uint32_t kNoExpert = UINT32_MAX;

  uint32_t* data = nullptr;  // [pages][page_size][width]
  size_t width = 0;
  size_t page_size = 0;
  std::span<const std::span<const uint32_t>> page_tables{};  // of the step's sequences

  std::span<uint32_t> at(size_t sequence, size_t position) const {
    const size_t slot = page_tables[sequence][position / page_size] * page_size + position % page_size;
    return {data + slot * width, width};
  }
};

}  // namespace cobatch
