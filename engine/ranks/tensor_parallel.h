#pragma once

#include <vector>

#include "engine/base/function_ref.h"
#include "engine/kernels/forwarding_ops.h"
#include "engine/kernels/sum_order.h"

namespace cobatch {

// Tensor parallelism in one process, over CPU kernels: each product runs as the parts that ranks would hold.
// Invariant, a product that widens its rows is split by outputs, and any other into whole blocks of the
// summed axis, whose sums are added in order. Adaptive, each rank takes one piece of the summed axis.
class TensorParallelOps final : public ForwardingOps {
 public:
  TensorParallelOps(std::unique_ptr<Ops> inner, size_t ranks, KernelMode mode)
      : ForwardingOps(std::move(inner)), ranks_(ranks), mode_(mode) {}

  void matmul(ConstRows x, const Matrix& weights, std::span<const float> bias, Rows y) override;
  void expert_matmul(ConstRows x, ExpertInput input, const Dispatch& dispatch, const Matrix& weights,
                     std::span<const float> bias, Rows y) override;
  bool has_split() const override { return has_split_; }

 private:
  void split(ConstRows x, const Matrix& weights, Rows y,
             FunctionRef<void(ConstRows, const Matrix&, Rows)> multiply);

  size_t ranks_;
  KernelMode mode_;
  bool has_split_ = false;
  std::vector<float> partial_;
};

}  // namespace cobatch
