#include "engine/ranks/dispatcher.h"

#include <algorithm>

namespace cobatch {
namespace {

// Sorts the list and drops its repeats. Returns what finds a member's place in it.
auto number_distinct(std::vector<uint32_t>& list) {
  std::ranges::sort(list);
  list.erase(std::ranges::unique(list).begin(), list.end());
  return [&list](uint32_t member) {
    return static_cast<uint32_t>(std::ranges::lower_bound(list, member) - list.begin());
  };
}

}  // namespace

Dispatcher::Dispatcher(const ModelConfig& config, const Gate& gate, const RankLayout& layout, bool sums,
                       std::unique_ptr<Transport> transport)
    : config_(config),
      gate_(gate),
      layout_(layout),
      sums_(sums),
      transport_(std::move(transport)),
      homes_(layout, config.experts),
      layers_(config.layers.size(), {homes_, std::vector<uint64_t>(config.experts)}) {
  traffic_.load.resize(layout.ranks);
}

const Holders& Dispatcher::rebalance(size_t step, size_t layer, const Dispatch& dispatch) {
  LayerState& state = layers_[layer];
  if (layout_.copies > 0 && step >= state.chosen_at + layout_.rebalance_every) {
    state.holders.choose_copies(state.load, gate_);
    std::ranges::fill(state.load, 0);
    state.chosen_at = step;
  }
  for (const Dispatch::Use& use : dispatch.uses) ++state.load[use.expert];
  return state.holders;
}

// An expert's slots go to its holders in turn, starting where the load so far says, so that lone tokens are
// shared too.
std::vector<Dispatcher::Parcel> Dispatcher::deal(const Holders& holders, const ExpertCall& call,
                                                 const std::vector<bool>& watched) {
  const Dispatch& dispatch = call.dispatch;
  std::vector<RankOrder::Slot> slots(dispatch.slots());
  std::vector<uint32_t> rank_of(dispatch.slots());
  for (uint32_t token = 0; token < watched.size(); ++token) {
    std::vector<uint32_t> reached;
    for (const auto [expert, slot, weight] : dispatch.uses_of(token)) {
      const uint32_t traced = slots[slot].traced | (watched[token] ? 1 : 0);
      slots[slot] = {expert, call.input == ExpertInput::kTokens ? token : slot,
                     sums_ ? token : RankOrder::kUnsummed, weight, traced};
      const std::span<const uint32_t> ranks = holders.of(expert);
      reached.push_back(rank_of[slot] = ranks[(traffic_.load[ranks[0]] + slot) % ranks.size()]);
      traffic_.copied = traffic_.copied || rank_of[slot] != ranks[0];
    }
    number_distinct(reached);
    traffic_.most_ranks = std::max(traffic_.most_ranks, reached.size());
  }

  std::vector<Parcel> parcels;
  for (std::vector<uint32_t>& held : holders.by_rank()) parcels.push_back({{std::move(held), {}, {}}});
  for (uint32_t slot = 0; slot < slots.size(); ++slot) {
    Parcel& parcel = parcels[rank_of[slot]];
    parcel.order.slots.push_back(slots[slot]);
    parcel.slots.push_back(slot);
    parcel.inputs.push_back(slots[slot].input);
    if (sums_) parcel.tokens.push_back(slots[slot].sum);
  }
  for (Parcel& parcel : parcels) {
    const auto input_of = number_distinct(parcel.inputs);
    const auto sum_of = number_distinct(parcel.tokens);
    for (RankOrder::Slot& slot : parcel.order.slots) {
      slot.input = input_of(slot.input);
      if (sums_) slot.sum = sum_of(slot.sum);
    }
    parcel.order.inputs.resize(parcel.inputs.size() * config_.hidden);
    auto next = parcel.order.inputs.begin();
    for (const uint32_t row : parcel.inputs)
      next = std::ranges::transform(call.x[row], next, [](float value) { return to_operand(value); }).out;
  }
  return parcels;
}

void Dispatcher::take_in(const Parcel& parcel, const RankReply& reply, const SlotRows& rows) const {
  const size_t traced = std::ranges::count(parcel.order.slots, 1U, &RankOrder::Slot::traced);
  if (reply.rows.size() != (sums_ ? parcel.tokens : parcel.slots).size() * config_.hidden ||
      reply.traces.size() != traced * (rows.up.width + rows.activated.width + rows.down.width))
    throw RunError("a rank's reply does not fit its order");
  const float* trace = reply.traces.data();
  for (size_t i = 0; i < parcel.slots.size(); ++i) {
    for (const Rows tensor : {rows.up, rows.activated, rows.down}) {
      if (parcel.order.slots[i].traced == 0) break;
      std::copy_n(std::exchange(trace, trace + tensor.width), tensor.width, tensor[parcel.slots[i]].data());
    }
    if (!sums_)
      std::copy_n(&reply.rows[i * config_.hidden], config_.hidden, rows.down[parcel.slots[i]].data());
  }
}

// In the table, a rank stands where an expert would.
ConstRows Dispatcher::list_sums(std::span<const Parcel> parcels, std::span<const RankReply> replies,
                                size_t tokens) {
  std::vector<std::vector<Dispatch::Use>> by_token(tokens);
  sum_rows_.clear();
  uint32_t row = 0;
  for (uint32_t rank = 0; rank < parcels.size(); ++rank) {
    sum_rows_.insert(sum_rows_.end(), replies[rank].rows.begin(), replies[rank].rows.end());
    for (const uint32_t token : parcels[rank].tokens) by_token[token].push_back({rank, row++, 1.0F});
  }
  sum_table_ = {{}, {}, {0}, {}};
  for (const std::vector<Dispatch::Use>& uses : by_token) {
    sum_table_.uses.insert(sum_table_.uses.end(), uses.begin(), uses.end());
    sum_table_.token_start.push_back(sum_table_.uses.size());
  }
  return {sum_rows_.data(), row, config_.hidden};
}

ExpertService::Answer Dispatcher::run(Ops& ops, size_t step, size_t layer, const ExpertCall& call,
                                      const std::vector<bool>& watched) {
  const std::vector<Parcel> parcels = deal(rebalance(step, layer, call.dispatch), call, watched);
  std::vector<RankMessage> orders;
  std::vector<size_t> order_bytes;
  order_bytes.reserve(parcels.size());
  for (const Parcel& parcel : parcels) order_bytes.push_back(orders.emplace_back(parcel.order.pack()).size());
  const std::vector<RankMessage> packed = transport_->exchange(ops, layer, std::move(orders));

  const SlotRows rows = reserve_slots(ops, config_, call.dispatch.slots(), {up_, activated_, down_});
  std::vector<RankReply> replies;
  traffic_.tokens += watched.size();
  for (size_t rank = 0; rank < parcels.size(); ++rank) {
    const Parcel& parcel = parcels[rank];
    const RankReply& reply = replies.emplace_back(RankReply::unpack(packed.at(rank)));
    take_in(parcel, reply, rows);
    traffic_.load[rank] += parcel.slots.size();
    if (rank == 0) continue;
    const size_t bytes = std::span(parcel.order.inputs).size_bytes() + std::span(reply.rows).size_bytes();
    traffic_.rows_sent += parcel.inputs.size();
    traffic_.rows_returned += reply.rows.size() / config_.hidden;
    traffic_.bytes += bytes;
    traffic_.other_bytes += order_bytes[rank] + packed[rank].size() - bytes;
  }
  if (!sums_) return {rows, rows.down, call.dispatch};
  return {rows, list_sums(parcels, replies, watched.size()), sum_table_};
}

}  // namespace cobatch
