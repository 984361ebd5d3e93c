#pragma once

#include <cstdint>

#include "engine/base/memory.h"
#include "engine/base/team.h"
#include "engine/kernels/matrix.h"

namespace cobatch {

// Two neighbours along the summed axis: the even one in the low half.
using OperandPair = uint32_t;

constexpr size_t kPanelWidth = 64;

// The layout of all CPU kernels, so that one copy of a model serves every instruction set:
// [stack][outputs / 64][inputs / 2][64] pairs, padded with zeros. Vector lanes run across the outputs.
class PanelMatrix final : public Matrix {
 public:
  PanelMatrix(const MatrixSource& source, Team& team);

  static const PanelMatrix& of(const Matrix& matrix) { return dynamic_cast<const PanelMatrix&>(matrix); }

  size_t pairs() const { return ceil_div(shape().inputs, 2); }
  size_t panels() const { return ceil_div(shape().outputs, kPanelWidth); }
  const OperandPair* panel(size_t index, size_t panel) const {
    return storage_.as<OperandPair>() + (index * panels() + panel) * pairs() * kPanelWidth;
  }

  void unpack_row(size_t index, size_t output, std::span<float> row) const;

 private:
  Buffer storage_;
};

}  // namespace cobatch
