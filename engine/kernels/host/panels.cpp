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

// An MXFP4 code whose operand is flushed becomes 0, so that the kernels need not know of the floor.
void clear_tiny_codes(const CodedRow& row, WeightFormat format, size_t groups) {
  for (size_t group = 0; format.encoding == Encoding::kMxfp4 && group < groups; ++group) {
    if (mxfp4_operand(1, row.scales[group]) != 0) continue;
    for (size_t input = group * format.group; input < (group + 1) * format.group; ++input) {
      if (row.operand(format, input) == 0) row.codes[input / 2] &= 0xf0U >> (input % 2 * 4);
    }
  }
}

// Columns c and c + 32 go together, as they share bytes in MXFP4.
void pack_coded(RowsOf<Bf16> rows, size_t inputs, WeightFormat format, uint8_t* panel) {
  constexpr size_t kHalf = kPanelWidth / 2;
  const size_t pairs = format.group / 2;
  const size_t scale_bytes = format.scale_bytes();
  for (size_t column = 0; column < kHalf; ++column) {
    const CodedRow both[] = {{format, inputs, rows[column]}, {format, inputs, rows[column + kHalf]}};
    for (const CodedRow& row : both) clear_tiny_codes(row, format, format.groups(inputs));
    for (size_t group = 0; group < format.groups(inputs); ++group) {
      uint8_t* scales = panel + group * Panel::group_bytes(format);
      uint8_t* line = scales + kPanelWidth * scale_bytes;
      for (size_t i = 0; i < 2; ++i)
        std::copy_n(both[i].scales + group * scale_bytes, scale_bytes,
                    scales + (column + i * kHalf) * scale_bytes);
      for (size_t pair = group * pairs; pair < (group + 1) * pairs;
           ++pair, line += Panel::line_bytes(format)) {
        if (format.encoding == Encoding::kFp8) {
          for (size_t i = 0; i < 2; ++i)
            std::memcpy(line + i * kPanelWidth + Panel::code_place(column), both[i].codes + 2 * pair, 2);
          continue;
        }
        const uint32_t low = both[0].codes[pair];
        const uint32_t high = both[1].codes[pair];
        line[Panel::code_place(column)] = (low & 15U) | high << 4;
        line[Panel::code_place(column) + 1] = low >> 4 | (high & 0xf0U);
      }
    }
  }
}

const PanelMatrix& first_of(std::span<const PanelMatrix* const> matrices) {
  return **std::ranges::find_if(matrices, [](const PanelMatrix* matrix) { return matrix != nullptr; });
}

Bf16 coded_operand(Panel panel, size_t column, size_t input) {
  const uint8_t* code = panel.line(input / 2) + Panel::code_place(column) + input % 2;
  const uint8_t* scales = panel.scales(input / 2);
  if (panel.format.encoding == Encoding::kFp8)
    return fp8_operand(code[column / 32 * kPanelWidth], reinterpret_cast<const float*>(scales)[column]);
  return mxfp4_operand(*code >> (column / 32 * 4), scales[column]);
}

}  // namespace

PanelMatrix::PanelMatrix(const MatrixSource& source, Team& team)
    : Matrix(source.shape),
      format_(source.format),
      panel_bytes_(format_.coded() ? format_.groups(shape().inputs) * Panel::group_bytes(format_)
                                   : pairs() * Panel::line_bytes(format_)),
      storage_(host_buffer(shape().stack * panels() * panel_bytes_)) {
  for (size_t index = 0; index < shape().stack; ++index)
    starts_.push_back(storage_.as<uint8_t>() + index * panels() * panel_bytes_);
  const size_t inputs = shape().inputs;
  const size_t words = format_.row_words(inputs);
  std::vector<std::vector<Bf16>> staging(team.size());
  team.run(shape().stack * panels(), shape().size(), [&](size_t item, size_t thread) {
    const size_t first_output = item % panels() * kPanelWidth;
    const size_t outputs = std::min(kPanelWidth, shape().outputs - first_output);
    std::vector<Bf16>& rows = staging[thread];
    rows.resize(outputs * words);
    source.read(item / panels(), first_output, rows);
    rows.resize(kPanelWidth * words);
    uint8_t* panel = storage_.as<uint8_t>() + item * panel_bytes_;
    if (format_.coded()) {
      pack_coded({rows.data(), kPanelWidth, words}, inputs, format_, panel);
    } else {
      transpose(rows.data(), inputs, reinterpret_cast<OperandPair*>(panel));
    }
  });
}

PanelMatrix::PanelMatrix(std::span<const PanelMatrix* const> matrices)
    : PanelMatrix(first_of(matrices),
                  {first_of(matrices).shape().outputs, first_of(matrices).shape().inputs, matrices.size()}) {
  for (const PanelMatrix* matrix : matrices)
    starts_.push_back(matrix != nullptr ? matrix->starts_[0] : nullptr);
}

PanelMatrix::PanelMatrix(const PanelMatrix& whole, size_t first_output, size_t first_input, MatrixShape part)
    : PanelMatrix(whole, {part.outputs, part.inputs, whole.shape().stack}) {
  const size_t skipped = first_output / kPanelWidth * panel_bytes_ +
                         (format_.coded() ? first_input / format_.group * Panel::group_bytes(format_)
                                          : first_input / 2 * Panel::line_bytes(format_));
  for (const uint8_t* start : whole.starts_) starts_.push_back(start != nullptr ? start + skipped : nullptr);
}

void PanelMatrix::unpack_row(size_t index, size_t output, std::span<float> row) const {
  const Panel own = panel(index, output / kPanelWidth);
  const size_t column = output % kPanelWidth;
  if (format_.coded()) {
    for (size_t input = 0; input < row.size(); ++input) row[input] = widen(coded_operand(own, column, input));
    return;
  }
  const OperandPair* first = reinterpret_cast<const OperandPair*>(own.data) + column;
  for (size_t input = 0; input < row.size(); ++input)
    row[input] = widen(static_cast<Bf16>(first[input / 2 * kPanelWidth] >> (input % 2 * 16)));
}

}  // namespace cobatch
