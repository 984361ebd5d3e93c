#pragma once

#include <cstdint>
#include <vector>

#include "engine/base/memory.h"
#include "engine/base/team.h"
#include "engine/kernels/matrix.h"

namespace cobatch {

// Two neighbours along the summed axis: the even one in the low half.
using OperandPair = uint32_t;

constexpr size_t kPanelWidth = 64;

// The weights of 64 outputs, padded with zeros. Vector lanes run across the outputs. A line holds one pair of
// inputs for each of them. In bf16 a panel is its lines; a coded one has, for each group, 64 scales and then
// the lines.
struct Panel {
  const uint8_t* data;
  WeightFormat format{};

  static constexpr size_t line_bytes(WeightFormat format) { return kPanelWidth * format.pair_bytes(); }
  static constexpr size_t group_bytes(WeightFormat format) {
    return (format.coded() ? kPanelWidth * format.scale_bytes() : 0) + format.group / 2 * line_bytes(format);
  }

  const uint8_t* scales(size_t pair) const { return data + 2 * pair / format.group * group_bytes(format); }
  const uint8_t* line(size_t pair) const {
    if (!format.coded()) return data + pair * line_bytes(format);
    return scales(pair) + kPanelWidth * format.scale_bytes() + pair % (format.group / 2) * line_bytes(format);
  }

  // The two bytes of a coded line that hold the pair of a column below 32. The other columns have the high
  // nibbles in MXFP4, and the next 64 bytes in FP8. Interleaving within 16-byte lanes, which is all that
  // every instruction set does cheaply, then yields the columns in order at any vector width.
  static constexpr size_t code_place(size_t column) {
    return column % 16 / 4 * 16 + column / 16 % 2 * 8 + column % 4 * 2;
  }
};

// The layout of all CPU kernels, so that one copy of a model serves every instruction set:
// [stack][outputs / 64] panels.
class PanelMatrix final : public Matrix {
 public:
  PanelMatrix(const MatrixSource& source, Team& team);

  // The next two only point into other matrices, which must outlive them.
  // A stack of single matrices. Some may be null, if they are never used.
  explicit PanelMatrix(std::span<const PanelMatrix* const> matrices);
  // A part of each matrix of the stack. It starts at a whole panel, and at a multiple of input_step().
  PanelMatrix(const PanelMatrix& whole, size_t first_output, size_t first_input, MatrixShape part);

  static const PanelMatrix& of(const Matrix& matrix) { return dynamic_cast<const PanelMatrix&>(matrix); }

  size_t pairs() const { return ceil_div(shape().inputs, 2); }
  size_t panels() const { return ceil_div(shape().outputs, kPanelWidth); }
  Panel panel(size_t index, size_t panel) const { return {starts_[index] + panel * panel_bytes_, format_}; }
  size_t input_step() const { return format_.coded() ? format_.group : 2; }
  size_t bytes() const { return storage_.bytes(); }

  void unpack_row(size_t index, size_t output, std::span<float> row) const;

 private:
  PanelMatrix(const PanelMatrix& like, MatrixShape shape)
      : Matrix(shape), format_(like.format_), panel_bytes_(like.panel_bytes_) {}

  WeightFormat format_;
  size_t panel_bytes_;
  Buffer storage_;
  std::vector<const uint8_t*> starts_;  // [stack]
};

}  // namespace cobatch
