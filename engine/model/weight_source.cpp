#include "engine/model/weight_source.h"

namespace cobatch {

RowReader expanded(RowReader read, WeightFormat format, size_t inputs) {
  if (!format.coded()) return read;
  return [read = std::move(read), format, inputs](size_t first_row, std::span<Bf16> rows) {
    const size_t words = format.row_words(inputs);
    std::vector<Bf16> coded(rows.size() / inputs * words);
    read(first_row, coded);
    for (size_t row = 0; row < rows.size() / inputs; ++row) {
      const CodedRow own(format, inputs, std::span(coded).subspan(row * words, words));
      for (size_t input = 0; input < inputs; ++input) rows[row * inputs + input] = own.operand(format, input);
    }
  };
}

}  // namespace cobatch
