#pragma once

#include <cstddef>
#include <functional>

#include "engine/kernels/weight_format.h"

namespace cobatch {

// A stack of matrices [stack][outputs][inputs]: one per expert, or a single one.
struct MatrixShape {
  size_t outputs = 0;
  size_t inputs = 0;
  size_t stack = 1;

  size_t size() const { return stack * outputs * inputs; }
};

// Weights before packing. `read` fills whole rows of one matrix of the stack, in `format`, starting at a
// given output. Several threads call it at once.
struct MatrixSource {
  MatrixShape shape;
  std::function<void(size_t index, size_t first_output, std::span<Bf16> rows)> read;
  WeightFormat format{};
};

// Weights in the private layout of the backend that packed them.
class Matrix {
 public:
  explicit Matrix(MatrixShape shape) : shape_(shape) {}
  virtual ~Matrix() = default;

  const MatrixShape& shape() const { return shape_; }

 private:
  MatrixShape shape_;
};

}  // namespace cobatch
