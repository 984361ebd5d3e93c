#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "engine/kernels/backend.h"
#include "tests/support/catch.h"
#include "tests/support/draws.h"

namespace cobatch {

// One backend's ops, with the test's data in their memory.
class Rig {
 public:
  explicit Rig(Backend backend, KernelMode mode = KernelMode::kInvariant)
      : ops_(make_ops(backend, Isa::kScalar, mode, Team(1))) {}

  Ops* operator->() const { return ops_.get(); }

  template <class T>
  std::span<T> put(const std::vector<T>& values) {
    if (values.empty()) return {};
    const auto bytes = std::as_bytes(std::span(values));
    T* data = buffers_.emplace_back(ops_->allocate(bytes.size())).template as<T>();
    if (DeviceLink* link = ops_->link()) {
      link->upload(bytes, data);
    } else {
      std::memcpy(data, bytes.data(), bytes.size());
    }
    return {data, values.size()};
  }

  Rows put(const std::vector<float>& values, size_t width) {
    return {put(values).data(), values.size() / width, width};
  }

  // Each row is followed by a guard value.
  Rows output(size_t count, size_t width) {
    return put(std::vector<float>(count * (width + 1), -777), width + 1).columns(0, width);
  }

  // With whatever lies between the rows.
  std::vector<float> get(ConstRows rows) {
    ConstRows all{rows.data, 1, rows.count * rows.stride};
    if (DeviceLink* link = ops_->link()) {
      all = link->fetch(all);
      link->wait();
    }
    return {all[0].begin(), all[0].end()};
  }

  const Matrix& pack(MatrixShape shape, const std::vector<float>& weights) {
    const auto read = [&](size_t index, size_t output, std::span<Bf16> rows) {
      const float* first = &weights[(index * shape.outputs + output) * shape.inputs];
      for (size_t i = 0; i < rows.size(); ++i) rows[i] = to_operand(first[i]);
    };
    return pack({shape, read});
  }

  const Matrix& pack(const MatrixSource& source) { return *matrices_.emplace_back(ops_->pack(source)); }

 private:
  std::unique_ptr<Ops> ops_;
  std::vector<Buffer> buffers_;
  std::vector<std::unique_ptr<Matrix>> matrices_;
};

// `work` gives the same finite bits on CUDA as on the scalar kernels.
inline void check_same_bits(FunctionRef<std::vector<float>(Rig&)> work,
                            KernelMode mode = KernelMode::kInvariant) {
  Rig scalar(Backend::kCpu, mode);
  Rig device(Backend::kCuda, mode);
  const std::vector<float> expected = work(scalar);
  const std::vector<float> found = work(device);
  REQUIRE(found.size() == expected.size());
  REQUIRE_FALSE(expected.empty());
  CHECK(std::ranges::all_of(expected, [](float value) { return is_finite(value); }));
  size_t first = 0;
  while (first < found.size() && bits_of(found[first]) == bits_of(expected[first])) ++first;
  if (first < found.size())
    FAIL("value " << first << " of " << found.size() << " is " << found[first] << ", not "
                  << expected[first]);
}

}  // namespace cobatch
