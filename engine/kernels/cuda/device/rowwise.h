// The kernels with a thread for each value, and the norm.
#pragma once

#include "engine/kernels/cuda/device/warp.h"
#include "engine/kernels/cuda/device/weights.h"
#include "engine/numerics/pointwise.h"

namespace cobatch::cuda {

COBATCH_DEVICE void compute(const Embed& call, uint32_t row, uint32_t i) {
  row_of(call.y, row)[i] = widen(operand_at(call.table, 0, call.tokens[row], i)) * call.scale;
}

COBATCH_DEVICE void compute(const Unpack& call, uint32_t row, uint32_t i) {
  const size_t outputs = call.weights.shape.outputs;
  row_of(call.y, row)[i] = operand_at(call.weights, row / outputs, row % outputs, i);
}

template <class Operand>
COBATCH_DEVICE void compute(const Round<Operand>& call, uint32_t row, uint32_t i) {
  const float* x = row_of(call.x, call.source != nullptr ? call.source[row] : row);
  const Bf16 operand = i < call.x.width ? to_operand(x[i]) : Bf16{0};
  if constexpr (std::is_same_v<Operand, float>) {
    row_of(call.y, row)[i] = widen(operand);
  } else {
    row_of(call.y, row)[i] = operand;
  }
}

COBATCH_DEVICE void compute(const Turn& call, uint32_t row, uint32_t i) {
  const uint32_t half = call.angles.width / 2;
  const float* cos =
      row_of(call.angles, row / static_cast<uint32_t>(call.x.count / call.angles.count)) + i % half;
  float* first = row_of(call.x, row) + i / half * 2 * half + i % half;
  turn_pair(first[0], first[half], cos[0], cos[half]);
}

COBATCH_DEVICE void compute(const Activate& call, uint32_t row, uint32_t i) {
  const float* gate = row_of(call.x, row);
  row_of(call.y, row)[i] = gated(call.activation, gate[i], gate[call.y.width + i]);
}

COBATCH_DEVICE void compute(const Combine& call, uint32_t row, uint32_t i) {
  float sum = 0.0F;
  const uint32_t end = call.dispatch.token_start[row + 1];
  COBATCH_UNROLL(4)
  for (uint32_t index = call.dispatch.token_start[row]; index < end; ++index) {
    const Dispatch::Use use = call.dispatch.uses[index];
    sum = std::fma(row_of(call.slots, use.slot)[i], use.weight, sum);
  }
  if (call.shared.count != 0) {
    const float weight = call.shared_gate.count == 0 ? 1.0F : math::sigmoid(*row_of(call.shared_gate, row));
    sum = std::fma(row_of(call.shared, row)[i], weight, sum);
  }
  row_of(call.y, row)[i] = sum;
}

COBATCH_DEVICE void compute(const GatherUses& call, uint32_t row, uint32_t i) {
  row_of(call.y, row)[i] = row_of(call.slots, call.uses[row].slot)[i];
}

COBATCH_DEVICE void compute(const Add& call, uint32_t row, uint32_t i) {
  float& sum = row_of(call.y, row)[i];
  sum = std::fma(row_of(call.x, row)[i], call.scale, sum);
}

COBATCH_DEVICE void compute(const Scale& call, uint32_t row, uint32_t i) {
  float& value = row_of(call.y, row)[i];
  value = scaled(call.scaling, value, call.by);
}

COBATCH_DEVICE void compute(const Clear& call, uint32_t row, uint32_t i) { row_of(call.y, row)[i] = 0.0F; }

COBATCH_DEVICE void compute(const StoreKv& call, uint32_t row, uint32_t i) {
  const Segment* segment = call.segments[row];
  if (segment == nullptr) return;
  const uint32_t head_dim = call.cache.shape.head_dim;
  const size_t position = segment->cached + row - segment->first_row;
  call.cache.key(*segment, i / head_dim, position)[call.cache.key_index(i % head_dim)] =
      to_operand(row_of(call.y, row)[i]);
  if (call.cache.shape.latent > 0) return;
  call.cache.value(*segment, i / head_dim, position)[i % head_dim] = to_operand(row_of(call.values, row)[i]);
}

COBATCH_DEVICE void compute(const LoadKv& call, uint32_t row, uint32_t i) {
  const KvPages& cache = call.cache;
  const uint32_t head = i / cache.shape.head_dim;
  const uint32_t dim = i % cache.shape.head_dim;
  const size_t position = call.first_position + row;
  row_of(call.y, row)[i] = head < cache.shape.heads
                               ? cache.key(call.segment, head, position)[cache.key_index(dim)]
                               : cache.value(call.segment, head - cache.shape.heads, position)[dim];
}

// On the grid that grid_over(call.y) gives.
template <class Kernel>
  requires requires(const Kernel& call) { compute(call, 0U, 0U); }
COBATCH_DEVICE void run(const Kernel& call, std::byte* /*shared*/) {
  const uint32_t blocks_in_row = ceil_div(call.y.width, kBlockThreads);
  const uint32_t column = block_index() % blocks_in_row * kBlockThreads + thread_index();
  if (column < call.y.width) compute(call, block_index() / blocks_in_row, column);
}

// The contract gives the sum 32 lanes, so one warp takes it, and the whole block scales.
COBATCH_DEVICE void run(const RmsNorm& call, std::byte* shared) {
  const uint32_t size = call.weight.size();
  const uint32_t runs = static_cast<uint32_t>(call.y.width) / size;
  const float* x = row_of(call.x, block_index() / runs) + block_index() % runs * size;
  float* y = row_of(call.y, block_index() / runs) + block_index() % runs * size;
  auto* scale = reinterpret_cast<float*>(shared);
  if (warp_index() == 0) {
    const float squares = warp_sum_of_squares(x, size);
    if (lane_index() == 0) *scale = norm_scale(squares, size, call.epsilon);
  }
  sync_block();
  for (uint32_t i = thread_index(); i < size; i += block_threads())
    y[i] = normed(x[i], *scale, call.weight[i]);
}

}  // namespace cobatch::cuda
