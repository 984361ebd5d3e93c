#include "engine/ranks/order.h"

#include <algorithm>
#include <numeric>

namespace cobatch {
namespace {

// Each sum takes its slots in ascending expert number.
Dispatch sums_of(const RankOrder& order) {
  std::vector<uint32_t> slots(order.slots.size());
  std::iota(slots.begin(), slots.end(), 0U);
  std::ranges::stable_sort(slots, {}, [&](uint32_t slot) { return order.slots[slot].sum; });
  Dispatch sums{{}, {}, {0}, {}};
  for (const uint32_t slot : slots) {
    const RankOrder::Slot& own = order.slots[slot];
    sums.uses.push_back({own.expert, slot, own.weight});
    sums.token_start.resize(own.sum + 2);
    sums.token_start.back() = sums.uses.size();
  }
  return sums;
}

}  // namespace

RankOrder RankOrder::unpack(const RankMessage& message) {
  RankOrder order;
  unpack_arrays(message, order.held, order.slots, order.inputs);
  return order;
}

RankReply RankReply::unpack(const RankMessage& message) {
  RankReply reply;
  unpack_arrays(message, reply.rows, reply.traces);
  return reply;
}

RankReply OrderFiller::fill(Ops& ops, const ModelConfig& config, const FeedForward& experts,
                            const RankOrder& order) {
  if (order.slots.empty()) return {};
  Dispatch dispatch{std::vector<uint32_t>(config.experts + 1), {}, {}, {}};
  for (const RankOrder::Slot& slot : order.slots) {
    if (!std::ranges::binary_search(order.held, slot.expert))
      throw RunError("a rank was asked for expert {}, which it does not hold", slot.expert);
    ++dispatch.expert_start[slot.expert + 1];
    dispatch.source.push_back(slot.input);
  }
  std::partial_sum(dispatch.expert_start.begin(), dispatch.expert_start.end(), dispatch.expert_start.begin());
  std::vector<float> inputs(order.inputs.size());
  std::ranges::transform(order.inputs, inputs.begin(), [](Bf16 operand) { return widen(operand); });
  const ConstRows x{inputs.data(), inputs.size() / config.hidden, config.hidden};
  const SlotRows rows =
      run_slots(ops, config, experts, {x, ExpertInput::kTokens, dispatch}, {up_, activated_, down_});

  RankReply reply;
  for (size_t slot = 0; slot < order.slots.size(); ++slot) {
    if (order.slots[slot].traced == 0) continue;
    for (const Rows tensor : {rows.up, rows.activated, rows.down})
      reply.traces.insert(reply.traces.end(), tensor[slot].begin(), tensor[slot].end());
  }
  if (order.slots[0].sum == RankOrder::kUnsummed) {
    reply.rows.assign(rows.down.data, rows.down.data + rows.down.count * config.hidden);
    return reply;
  }
  const Dispatch sums = sums_of(order);
  reply.rows.resize((sums.token_start.size() - 1) * config.hidden);
  ops.combine(rows.down, sums, {}, {}, {reply.rows.data(), sums.token_start.size() - 1, config.hidden});
  return reply;
}

}  // namespace cobatch
