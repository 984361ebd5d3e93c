#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace cobatch {

using Token = uint32_t;

constexpr size_t ceil_div(size_t value, size_t divisor) { return (value + divisor - 1) / divisor; }
constexpr size_t round_up(size_t value, size_t multiple) { return ceil_div(value, multiple) * multiple; }

// A view of [count][width] values whose rows start `stride` values apart.
template <class T>
struct RowsOf {
  T* data = nullptr;
  size_t count = 0;
  size_t width = 0;
  size_t stride = width;

  std::span<T> operator[](size_t row) const { return {data + row * stride, width}; }
  RowsOf columns(size_t first, size_t length) const { return {data + first, count, length, stride}; }
  RowsOf rows(size_t first, size_t length) const { return {data + first * stride, length, width, stride}; }
  operator RowsOf<const T>() const { return {data, count, width, stride}; }
};

using Rows = RowsOf<float>;
using ConstRows = RowsOf<const float>;

}  // namespace cobatch
