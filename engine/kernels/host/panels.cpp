#include "engine/kernels/host/panels.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace cobatch {
namespace {

// [64][inputs] to [inputs / 2][64] pairs. Squares of 4 by 4 pairs keep both sides in the cache, and compile
// to vector shuffles.
void transpose(const Bf16* rows, size_t inputs, OperandPair* panel) {
  constexpr size_t kSide = 4;
  const size_t whole = inputs / (2 * kSide) * kSide;
  for (size_t column = 0; column < kPanelWidth; column += kSide) {
    for (size_t pair = 0; pair < whole; pair += kSide) {
      OperandPair square[kSide][kSide];
      for (size_t i = 0; i < kSide; ++i)
        std::memcpy(square[i], rows + (column + i) * inputs + 2 * pair, sizeof square[i]);
      for (size_t i = 0; i < kSide * kSide; ++i) {
        panel[(pair + i / kSide) * kPanelWidth + column + i % kSide] = square[i % kSide][i / kSide];
      }
    }
  }
  for (size_t input = 2 * whole; input < inputs; input += 2) {
    for (size_t column = 0; column < kPanelWidth; ++column) {
      const Bf16* pair = rows + column * inputs + input;
      panel[input / 2 * kPanelWidth + column] =
          pair[0] | (input + 1 < inputs ? OperandPair{pair[1]} << 16 : 0);
    }
  }
}

}  // namespace

PanelMatrix::PanelMatrix(const MatrixSource& source, Team& team) : Matrix(source.shape) {
  const size_t panel_size = pairs() * kPanelWidth;
  storage_ = host_buffer(shape().stack * panels() * panel_size * sizeof(OperandPair));

  const size_t inputs = shape().inputs;
  std::vector<std::vector<Bf16>> staging(team.size());
  team.run(shape().stack * panels(), shape().size(), [&](size_t item, size_t thread) {
    const size_t first_output = item % panels() * kPanelWidth;
    const size_t outputs = std::min(kPanelWidth, shape().outputs - first_output);
    std::vector<Bf16>& rows = staging[thread];
    rows.resize(outputs * inputs);
    source.read(item / panels(), first_output, rows);
    rows.resize(kPanelWidth * inputs);
    transpose(rows.data(), inputs, storage_.as<OperandPair>() + item * panel_size);
  });
}

void PanelMatrix::unpack_row(size_t index, size_t output, std::span<float> row) const {
  const OperandPair* column = panel(index, output / kPanelWidth) + output % kPanelWidth;
  for (size_t input = 0; input < row.size(); ++input) {
    row[input] = widen(static_cast<Bf16>(column[input / 2 * kPanelWidth] >> (input % 2 * 16)));
  }
}

}  // namespace cobatch
