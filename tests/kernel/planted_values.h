// The planted kernels' own conversions and sums, so that they share no mistake with the harness.
#pragma once

#include <cobatch/plugin.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

namespace planted {

using Floats = std::vector<float>;

// Rounds the fraction to so many bits, ties to even.
inline float keep_bits(float value, int kept) {
  const int dropped = 23 - kept;
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = (bits + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped << dropped;
  return std::isnan(value) ? NAN : std::bit_cast<float>(rounded);
}

inline float from_half(uint16_t half) {
  const uint32_t rest = half & 0x7fffU;
  const float size = rest > 0x7c00    ? NAN
                     : rest == 0x7c00 ? INFINITY
                     : rest < 0x400   ? static_cast<float>(rest) * 0x1p-24F
                                      : std::bit_cast<float>(rest << 13) * 0x1p112F;
  return half > 0x7fff ? -size : size;
}

inline uint16_t to_half(float value) {
  const float size = std::abs(value);
  const uint32_t rest = std::isnan(value) ? 0x7e00
                        : size >= 65520   ? 0x7c00
                        : size < 0x1p-14F ? static_cast<uint32_t>(std::lrint(size * 0x1p24F))
                                          : std::bit_cast<uint32_t>(keep_bits(size, 10) * 0x1p-112F) >> 13;
  return rest | (std::signbit(value) ? 0x8000 : 0);
}

class Array {
 public:
  Array(const cobatch_context& context, const void* data)
      : dtype_(context.dtype), data_(const_cast<void*>(data)) {}

  Floats read(size_t count) const {
    if (dtype_ == COBATCH_F32) return {static_cast<float*>(data_), static_cast<float*>(data_) + count};
    Floats values(count);
    const std::span halves(static_cast<uint16_t*>(data_), count);
    if (dtype_ == COBATCH_F16)
      std::ranges::transform(halves, values.begin(), [](uint16_t half) { return from_half(half); });
    if (dtype_ == COBATCH_BF16)
      std::ranges::transform(halves, values.begin(),
                             [](uint32_t half) { return std::bit_cast<float>(half << 16); });
    return values;
  }

  void write(const Floats& values) const {
    auto* halves = static_cast<uint16_t*>(data_);
    if (dtype_ == COBATCH_F32) std::ranges::copy(values, static_cast<float*>(data_));
    if (dtype_ == COBATCH_F16)
      std::ranges::transform(values, halves, [](float value) { return to_half(value); });
    if (dtype_ == COBATCH_BF16)
      std::ranges::transform(values, halves,
                             [](float value) { return std::bit_cast<uint32_t>(keep_bits(value, 7)) >> 16; });
  }

 private:
  int32_t dtype_;
  void* data_;
};

struct Order {
  int lanes = 16;  // 1, 8, 16 or 32; a tree joins them
  int64_t block = INT32_MAX;
  bool backwards = false;
};

template <int kLanes>
float sum_in_lanes(const float* a, const float* b, int64_t count) {
  float sums[kLanes] = {};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  for (int lane = 0; i + lane < count; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  for (int half = kLanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) sums[lane] += sums[lane + half];
  }
  return sums[0];
}

inline float sum_backwards(const float* a, const float* b, int64_t count) {
  float sum = 0;
  while (count-- > 0) sum += a[count] * b[count];
  return sum;
}

inline float sum_of_products(const float* a, const float* b, int64_t count, Order order) {
  const auto sum = order.backwards     ? sum_backwards
                   : order.lanes == 1  ? sum_in_lanes<1>
                   : order.lanes == 8  ? sum_in_lanes<8>
                   : order.lanes == 16 ? sum_in_lanes<16>
                                       : sum_in_lanes<32>;
  float total = 0;
  for (int64_t start = 0; start < count; start += order.block)
    total += sum(a + start, b + start, std::min(order.block, count - start));
  return total;
}

}  // namespace planted
