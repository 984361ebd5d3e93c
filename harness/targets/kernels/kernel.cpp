#include "harness/targets/kernels/kernel.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fstream>
#include <numeric>

#include "engine/numerics/rounding.h"

namespace cobatch::kernel {
namespace {

uint16_t narrow_half(float value) {
  const uint32_t sign = (bits_of(value) >> 16) & 0x8000U;
  const uint32_t magnitude = bits_of(value) & 0x7fffffffU;
  if (magnitude > 0x7f800000U) return sign | 0x7e00U;
  if (magnitude >= bits_of(65520.0F)) return sign | 0x7c00U;
  // Beside 0.5, fp32 has the spacing of subnormal halves, so the addition does the rounding.
  if (magnitude < bits_of(0x1p-14F)) return sign | (bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F));
  return sign | ((magnitude - ((127U - 15U) << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13);
}

template <class T>
void store_as(std::span<const float> values, std::byte* target, const auto& convert) {
  std::transform(values.begin(), values.end(), reinterpret_cast<T*>(target), convert);
}

template <class T>
void load_as(const std::byte* source, std::span<float> values, const auto& convert) {
  const T* items = reinterpret_cast<const T*>(source);
  std::transform(items, items + values.size(), values.begin(), convert);
}

}  // namespace

void store(std::span<const float> values, Dtype dtype, std::byte* target) {
  switch (dtype) {
    case Dtype::kF32:
      std::ranges::copy(std::as_bytes(values), target);
      break;
    case Dtype::kBf16:
      store_as<Bf16>(values, target, [](float value) { return to_operand(value); });
      break;
    case Dtype::kF16:
      store_as<uint16_t>(values, target, [](float value) { return narrow_half(value); });
      break;
    case Dtype::kI32:
      store_as<int32_t>(values, target, [](float value) { return static_cast<int32_t>(value); });
      break;
    case Dtype::kBytes:
      store_as<uint8_t>(values, target, [](float value) { return static_cast<uint8_t>(value); });
  }
}

void load(const std::byte* source, Dtype dtype, std::span<float> values) {
  const auto cast = [](auto item) { return static_cast<float>(item); };
  switch (dtype) {
    case Dtype::kF32:
      load_as<float>(source, values, cast);
      break;
    case Dtype::kBf16:
      load_as<Bf16>(source, values, [](Bf16 item) { return widen(item); });
      break;
    case Dtype::kF16:
      load_as<uint16_t>(source, values, [](uint16_t item) { return widen_half(item); });
      break;
    case Dtype::kI32:
      load_as<int32_t>(source, values, cast);
      break;
    case Dtype::kBytes:
      load_as<uint8_t>(source, values, cast);
  }
}

size_t Tensor::row_size() const {
  return std::reduce(dims.begin() + 1, dims.end(), size_t{1}, std::multiplies());
}

std::vector<float> Tensor::read(size_t first, size_t count) const {
  std::vector<float> values(count);
  load(at(first), dtype, values);
  return values;
}

uint64_t new_weights_id() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

std::string cpu_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

}  // namespace cobatch::kernel
