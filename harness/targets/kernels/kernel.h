// A kernel under test, wherever it comes from.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/kernels/cpu/isa.h"
#include "harness/record/kernel_record.h"

namespace cobatch::kernel {

enum class Role : uint8_t { kWeights, kInput, kInPlace, kOutput, kScratch };
constexpr auto enum_names(Role) { return spellings("weights", "input", "in place", "output", "scratch"); }

constexpr size_t size_of(Dtype dtype) {
  return dtype == Dtype::kBytes ? 1 : dtype == Dtype::kBf16 || dtype == Dtype::kF16 ? 2 : 4;
}
constexpr bool is_float(Dtype dtype) { return dtype <= Dtype::kF16; }

// Rounds to nearest, ties to even.
void store(std::span<const float> values, Dtype dtype, std::byte* target);
void load(const std::byte* source, Dtype dtype, std::span<float> values);

// A dense array in host memory.
struct Tensor {
  std::string name;
  Role role = Role::kInput;
  Dtype dtype = Dtype::kF32;
  Shape dims;
  std::span<std::byte> memory{};          // the array with its guards, which a copy on a device must include
  size_t start = 0;                       // of the array in `memory`
  std::shared_ptr<const Buffer> owner{};  // shared, since Python may keep an array, as a traceback does

  size_t row_size() const;  // the values under one index of the first axis
  size_t bytes() const { return dims[0] * row_size() * size_of(dtype); }
  std::byte* at(size_t index) const { return memory.data() + start + index * size_of(dtype); }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(at(0));
  }
  bool is_written() const { return role == Role::kInPlace || role == Role::kOutput; }

  std::vector<float> read(size_t first, size_t count) const;
  std::vector<float> row(size_t index) const { return read(index * row_size(), row_size()); }
  void write(size_t first, std::span<const float> values) const { store(values, dtype, at(first)); }
};

struct Call {
  Op op = Op::kMatmul;
  Dtype dtype = Dtype::kF32;
  std::vector<Tensor> tensors;  // in the order of cobatch/plugin.h, then any scratch memory
  float scalar = 0;             // a norm's epsilon, or attention's scale
  size_t threads = 1;
  uint64_t weights_id = 0;
};

// A number that no earlier weights had.
uint64_t new_weights_id();

// The kernel does not take this shape or alignment.
struct Declined : std::exception {};

// The kernel says that the call went wrong.
struct Failed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual Description describe() const = 0;

  // Returns the seconds that the kernel itself took.
  virtual double run(const Call& call) = 0;
};

double seconds_of(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::string cpu_name();

// A library that cannot be used is an InputError.
std::unique_ptr<Kernel> open_plugin(const std::string& path);
std::unique_ptr<Kernel> open_blas(const std::string& name);

// The reference engine's own.
std::unique_ptr<Kernel> open_builtin(KernelMode mode, Isa isa);

}  // namespace cobatch::kernel
