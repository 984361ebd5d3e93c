#pragma once

#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

#include "engine/base/error.h"

namespace cobatch {

// The bytes that travel between two ranks: arrays, each after its length. All ranks run the same build.
using RankMessage = std::vector<std::byte>;

template <class T>
void put_array(RankMessage& message, std::span<const T> values) {
  static_assert(std::is_trivially_copyable_v<T>);
  const uint64_t count = values.size();
  for (const auto bytes : {std::as_bytes(std::span<const uint64_t>(&count, 1)), std::as_bytes(values)})
    message.insert(message.end(), bytes.begin(), bytes.end());
}

template <class... Arrays>
RankMessage pack_arrays(const Arrays&... arrays) {
  RankMessage message;
  (put_array<typename Arrays::value_type>(message, arrays), ...);
  return message;
}

// Takes one array off the front.
template <class Array>
void take_array(std::span<const std::byte>& message, Array& array) {
  const auto take = [&](void* target, size_t bytes) {
    if (bytes > 0) std::memcpy(target, message.data(), bytes);
    message = message.subspan(bytes);
  };
  uint64_t count = UINT64_MAX;
  if (message.size() >= sizeof count) take(&count, sizeof count);
  if (count > message.size() / sizeof array[0]) throw RunError("a message between ranks is cut short");
  array.resize(count);
  take(array.data(), count * sizeof array[0]);
}

template <class... Arrays>
void unpack_arrays(std::span<const std::byte> message, Arrays&... arrays) {
  (take_array(message, arrays), ...);
}

}  // namespace cobatch
