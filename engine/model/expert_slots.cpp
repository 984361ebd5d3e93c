#include "engine/model/expert_slots.h"

namespace cobatch {

Rows reserve_rows(Ops& ops, Buffer& buffer, size_t rows, size_t width) {
  const size_t bytes = rows * width * sizeof(float);
  if (buffer.bytes() < bytes) {
    buffer = {};
    buffer = ops.allocate(bytes);
  }
  return {buffer.as<float>(), rows, width};
}

SlotRows reserve_slots(Ops& ops, const ModelConfig& config, size_t slots, const SlotBuffers& buffers) {
  return {reserve_rows(ops, buffers.up, slots, 2 * config.expert_width),
          reserve_rows(ops, buffers.activated, slots, config.expert_width),
          reserve_rows(ops, buffers.down, slots, config.hidden)};
}

SlotRows run_slots(Ops& ops, const ModelConfig& config, const FeedForward& experts, const ExpertCall& call,
                   const SlotBuffers& buffers) {
  const SlotRows rows = reserve_slots(ops, config, call.dispatch.slots(), buffers);
  Dispatch as_one;  // an upcycled model has one matrix for all slots
  if (config.upcycled) as_one = {{0, static_cast<uint32_t>(rows.up.count)}, call.dispatch.source, {}, {}};
  const Dispatch& dispatch = config.upcycled ? as_one : call.dispatch;
  ops.expert_matmul(call.x, call.input, dispatch, *experts.up.weights, experts.up.bias, rows.up);
  ops.activate(config.activation, rows.up, rows.activated);
  ops.expert_matmul(rows.activated, ExpertInput::kSlots, dispatch, *experts.down.weights, experts.down.bias,
                    rows.down);
  return rows;
}

}  // namespace cobatch
