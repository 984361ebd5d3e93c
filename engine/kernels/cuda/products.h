#pragma once

#include <mutex>

#include "engine/base/team.h"
#include "engine/kernels/cuda/queue.h"

namespace cobatch::cuda {

class DeviceMatrix final : public Matrix {
 public:
  DeviceMatrix(const MatrixSource& source, Queue& queue, Team& team);

  static const DeviceMatrix& of(const Matrix& matrix) { return dynamic_cast<const DeviceMatrix&>(matrix); }

  PackedWeights packed() const { return {packed_.as<uint8_t>(), scales_.as<uint8_t>(), shape(), format_}; }

  // [outputs][inputs] for cuBLAS. The first call makes a second copy of the whole stack.
  RowsOf<const Bf16> plain(size_t matrix, Queue& queue) const;

 private:
  WeightFormat format_;
  Buffer packed_;
  Buffer scales_;
  mutable Buffer plain_;
  mutable std::mutex mutex_;
};

// Which kernel runs a product, and on what grid. Both kernels give the same bits.
struct ProductPlan {
  bool many_rows = false;
  uint32_t tile_rows = 0;
  uint32_t row_tiles = 0;
  Grid grid;
};
ProductPlan plan_product(MatrixShape shape, size_t rows, size_t multiprocessors);

class Products {
 public:
  explicit Products(Queue& queue) : queue_(queue) {}

  // In the contract's order. It fills in the tiles of `product`.
  void multiply(Product product);

  // One cuBLAS call for each matrix. `starts` is in host memory, and stands for product.starts.
  void multiply_by_library(const Product& product, const DeviceMatrix& weights,
                           std::span<const uint32_t> starts);

 private:
  template <class Operand>
  RowsOf<Operand> round_rows(ConstRows x, const uint32_t* source, size_t count, size_t width);

  Queue& queue_;
  Buffer operands_;
};

}  // namespace cobatch::cuda
