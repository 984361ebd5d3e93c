#include "engine/kernels/cuda/products.h"

#include <algorithm>
#include <bit>
#include <vector>

namespace cobatch::cuda {

namespace {

// One output's row, into a run of panels that starts at output 0.
void pack_row(const PackedWeights& layout, std::span<Bf16> row, size_t output, uint8_t* values,
              uint8_t* scales) {
  const WeightFormat format = layout.format;
  const size_t inputs = layout.shape.inputs;
  const auto* bytes = reinterpret_cast<const uint8_t*>(row.data());
  const size_t length = format.coded() ? format.code_bytes(inputs) : row.size_bytes();
  for (size_t input = 0; input < inputs; input += PackedWeights::kOctet) {
    const size_t first = layout.bytes_of(input);
    std::copy_n(bytes + first, std::min(layout.bytes_of(PackedWeights::kOctet), length - first),
                values + layout.bytes_of(layout.index(0, output, input)));
  }
  for (size_t input = 0; format.coded() && input < inputs; input += format.group) {
    std::copy_n(bytes + length + input / format.group * format.scale_bytes(), format.scale_bytes(),
                scales + layout.scale_index(0, output, input) * format.scale_bytes());
  }
}

}  // namespace

DeviceMatrix::DeviceMatrix(const MatrixSource& source, Queue& queue, Team& team)
    : Matrix(source.shape), format_(source.format) {
  constexpr size_t kValuesAtOnce = size_t{1} << 24;
  const PackedWeights layout = packed();
  const size_t words = format_.row_words(shape().inputs);
  const size_t panels = shape().stack * layout.panels();
  const size_t panels_at_once = ceil_div(kValuesAtOnce, layout.panel_values());
  const size_t value_bytes = layout.bytes_of(layout.panel_values());
  const size_t scale_bytes = layout.panel_scales() * format_.scale_bytes();
  auto* value_target = queue.reserve<uint8_t>(packed_, panels * value_bytes);
  auto* scale_target = queue.reserve<uint8_t>(scales_, panels * scale_bytes);
  std::vector<uint8_t> values;
  std::vector<uint8_t> scales;
  std::vector<std::vector<Bf16>> staging(team.size());
  for (size_t first = 0; first < panels; first += panels_at_once) {
    const size_t count = std::min(panels_at_once, panels - first);
    values.assign(count * value_bytes, 0);
    scales.assign(count * scale_bytes, 0);
    team.run(count, count * layout.panel_values(), [&](size_t item, size_t thread) {
      const size_t first_output = (first + item) % layout.panels() * kWarp;
      const size_t outputs = std::min<size_t>(kWarp, shape().outputs - first_output);
      std::vector<Bf16>& rows = staging[thread];
      rows.resize(outputs * words);
      source.read((first + item) / layout.panels(), first_output, rows);
      for (size_t output = 0; output < outputs; ++output)
        pack_row(layout, std::span(rows).subspan(output * words, words), item * kWarp + output, values.data(),
                 scales.data());
    });
    queue.upload(std::as_bytes(std::span(values)), value_target + first * value_bytes);
    if (format_.coded()) queue.upload(std::as_bytes(std::span(scales)), scale_target + first * scale_bytes);
    queue.recycle();
  }
}

RowsOf<const Bf16> DeviceMatrix::plain(size_t matrix, Queue& queue) const {
  const auto [outputs, inputs, stack] = shape();
  const std::scoped_lock lock(mutex_);
  if (plain_.bytes() == 0) {
    queue.for_each_value(
        Unpack{packed(), {queue.reserve<Bf16>(plain_, shape().size()), stack * outputs, inputs}});
    queue.wait();  // other threads' queues will read it
  }
  return {plain_.as<Bf16>() + matrix * outputs * inputs, outputs, inputs};
}

ProductPlan plan_product(MatrixShape shape, size_t rows, size_t multiprocessors) {
  // However the rows fall to the matrices, each that has some wastes less than one tile.
  const auto most_tiles = [&](size_t height) {
    return static_cast<uint32_t>((rows + std::min(rows, shape.stack) * (height - 1)) / height);
  };
  const size_t mean_rows = ceil_div(rows, shape.stack);
  const size_t large_tiles = most_tiles(ManyRows::kRows) * ceil_div(shape.outputs, ManyRows::kPanels * kWarp);
  if (mean_rows > FewRows::kMaxRows && 2 * large_tiles >= multiprocessors) {
    return {true,
            ManyRows::kRows,
            most_tiles(ManyRows::kRows),
            {large_tiles, ManyRows::kThreads, ManyRows::kStages * sizeof(ManyRows::Stage)}};
  }
  const size_t usual_rows = shape.stack == 1 ? rows : 2 * mean_rows;
  const uint32_t height = std::bit_ceil(std::min<size_t>(usual_rows, FewRows::kMaxRows));
  const size_t warps = std::min<size_t>(ceil_div(shape.inputs, kProductBlock), kBlockThreads / kWarp);
  return {false,
          height,
          most_tiles(height),
          {most_tiles(height) * ceil_div(shape.outputs, kWarp), warps * kWarp,
           FewRows::shared_bytes(warps, height)}};
}

template <class Operand>
RowsOf<Operand> Products::round_rows(ConstRows x, const uint32_t* source, size_t count, size_t width) {
  const RowsOf<Operand> rounded{queue_.reserve<Operand>(operands_, count * width), count, width};
  queue_.for_each_value(Round<Operand>{x, source, rounded});
  return rounded;
}

void Products::multiply(Product product) {
  const ProductPlan plan =
      plan_product(product.weights.shape, product.y.count, queue_.device().multiprocessors());
  product.tile_rows = plan.tile_rows;
  product.row_tiles = plan.row_tiles;
  const bool coded = product.weights.format.coded();
  if (!plan.many_rows) {
    queue_.launch(plan.grid, coded ? Call(CodedFewRows{{product}}) : FewRows{product});
    return;
  }
  product.x = round_rows<float>(product.x, nullptr, product.x.count, product.weights.padded_inputs());
  queue_.launch(plan.grid, coded ? Call(CodedManyRows{{product}}) : ManyRows{product});
}

void Products::multiply_by_library(const Product& product, const DeviceMatrix& weights,
                                   std::span<const uint32_t> starts) {
  const RowsOf<const Bf16> x = round_rows<Bf16>(product.x, product.source, product.y.count, product.x.width);
  for (size_t matrix = 0; matrix + 1 < starts.size(); ++matrix) {
    const size_t rows = starts[matrix + 1] - starts[matrix];
    if (rows == 0) continue;
    const Rows y = product.y.rows(starts[matrix], rows);
    queue_.device().library_product(x.rows(starts[matrix], rows), weights.plain(matrix, queue_), y);
    if (product.bias != nullptr)
      queue_.for_each_value(Add{{product.bias + matrix * y.width, rows, y.width, 0}, 1.0F, y});
  }
}

}  // namespace cobatch::cuda
