#include "engine/ranks/tensor_parallel.h"

#include <algorithm>
#include <numeric>

#include "engine/kernels/host/panels.h"

namespace cobatch {

void TensorParallelOps::matmul(ConstRows x, const Matrix& weights, std::span<const float> bias, Rows y) {
  split(x, weights, y,
        [&](ConstRows in, const Matrix& part, Rows out) { ForwardingOps::matmul(in, part, {}, out); });
  if (!bias.empty()) add({bias.data(), y.count, y.width, 0}, 1.0F, y);
}

void TensorParallelOps::expert_matmul(ConstRows x, ExpertInput input, const Dispatch& dispatch,
                                      const Matrix& weights, std::span<const float> bias, Rows y) {
  split(x, weights, y, [&](ConstRows in, const Matrix& part, Rows out) {
    ForwardingOps::expert_matmul(in, input, dispatch, part, {}, out);
  });
  add_expert_bias(*this, dispatch, bias, y);
}

void TensorParallelOps::split(ConstRows x, const Matrix& weights, Rows y,
                              FunctionRef<void(ConstRows, const Matrix&, Rows)> multiply) {
  const PanelMatrix& whole = PanelMatrix::of(weights);
  const bool by_blocks =
      x.width >= y.width && x.width > kProductBlock && kProductBlock % whole.input_step() == 0;
  if (mode_ == KernelMode::kInvariant && !by_blocks) {
    const size_t share = round_up(ceil_div(y.width, ranks_), kPanelWidth);
    has_split_ = has_split_ || share < y.width;
    for (size_t first = 0; first < y.width; first += share) {
      const size_t outputs = std::min(share, y.width - first);
      multiply(x, PanelMatrix(whole, first, 0, {outputs, x.width}), y.columns(first, outputs));
    }
    return;
  }
  const size_t piece = mode_ == KernelMode::kInvariant
                           ? kProductBlock
                           : round_up(ceil_div(x.width, ranks_), whole.input_step());
  has_split_ = has_split_ || piece < x.width;
  partial_.resize(y.count * y.width);
  const Rows partial{partial_.data(), y.count, y.width};
  for (size_t first = 0; first < x.width; first += piece) {
    const size_t inputs = std::min(piece, x.width - first);
    multiply(x.columns(first, inputs), PanelMatrix(whole, 0, first, {y.width, inputs}),
             first == 0 ? y : partial);
    if (first > 0) add(partial, 1.0F, y);
  }
}

}  // namespace cobatch
