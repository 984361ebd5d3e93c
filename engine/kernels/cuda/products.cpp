#include "engine/kernels/cuda/products.h"

#include <algorithm>
#include <bit>
#include <vector>

namespace cobatch::cuda {

DeviceMatrix::DeviceMatrix(const MatrixSource& source, Queue& queue, Team& team) : Matrix(source.shape) {
  constexpr size_t kValuesAtOnce = size_t{1} << 24;
  const PackedWeights layout{nullptr, shape()};
  const size_t inputs = shape().inputs;
  const size_t panels = shape().stack * layout.panels();
  const size_t panels_at_once = ceil_div(kValuesAtOnce, layout.panel_values());
  Bf16* target = queue.reserve<Bf16>(packed_, panels * layout.panel_values());
  std::vector<Bf16> packed;
  std::vector<std::vector<Bf16>> staging(team.size());
  for (size_t first = 0; first < panels; first += panels_at_once) {
    const size_t count = std::min(panels_at_once, panels - first);
    packed.assign(count * layout.panel_values(), 0);
    team.run(count, packed.size(), [&](size_t item, size_t thread) {
      const size_t first_output = (first + item) % layout.panels() * kWarp;
      const size_t outputs = std::min<size_t>(kWarp, shape().outputs - first_output);
      std::vector<Bf16>& rows = staging[thread];
      rows.resize(outputs * inputs);
      source.read((first + item) / layout.panels(), first_output, rows);
      for (size_t output = 0; output < outputs; ++output) {
        for (size_t input = 0; input < inputs; input += PackedWeights::kOctet) {
          std::copy_n(&rows[output * inputs + input], std::min<size_t>(PackedWeights::kOctet, inputs - input),
                      &packed[layout.index(0, item * kWarp + output, input)]);
        }
      }
    });
    queue.upload(std::as_bytes(std::span(packed)), target + first * layout.panel_values());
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
  if (!plan.many_rows) {
    queue_.launch(plan.grid, FewRows{product});
    return;
  }
  product.x = round_rows<float>(product.x, nullptr, product.x.count, product.weights.padded_inputs());
  queue_.launch(plan.grid, ManyRows{product});
}

void Products::multiply_by_library(const Product& product, const DeviceMatrix& weights,
                                   std::span<const uint32_t> starts) {
  const RowsOf<const Bf16> x = round_rows<Bf16>(product.x, product.source, product.y.count, product.x.width);
  for (size_t matrix = 0; matrix + 1 < starts.size(); ++matrix) {
    const size_t rows = starts[matrix + 1] - starts[matrix];
    if (rows == 0) continue;
    queue_.device().library_product(x.rows(starts[matrix], rows), weights.plain(matrix, queue_),
                                    product.y.rows(starts[matrix], rows));
  }
  if (product.bias != nullptr)
    queue_.for_each_value(Add{{product.bias, product.y.count, product.y.width, 0}, 1.0F, product.y});
}

}  // namespace cobatch::cuda
