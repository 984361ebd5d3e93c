// Plain dropless routing. The rules are those of routing/choice.h; only the search is the device's own.
#pragma once

#include "engine/kernels/cuda/device/warp.h"
#include "engine/routing/choice.h"

namespace cobatch::cuda {

COBATCH_DEVICE void run(const ChooseExperts& call, std::byte* shared) {
  const Gate& gate = call.gate;
  const uint32_t experts = call.logits.width;
  const std::span<uint64_t> candidates(reinterpret_cast<uint64_t*>(shared), experts);
  const std::span<uint64_t> groups(candidates.data() + experts, gate.groups);
  const std::span<float> scores(reinterpret_cast<float*>(groups.data() + gate.groups), experts);

  const float* logits = row_of(call.logits, block_index());
  for (uint32_t expert = lane_index(); expert < experts; expert += kWarp) scores[expert] = logits[expert];
  const bool is_softmax = gate.score == Score::kSoftmax;
  const float sum = is_softmax ? warp_exponentiate(scores.data(), experts, 1).sum : 0.0F;
  for (uint32_t expert = lane_index(); expert < experts; expert += kWarp) {
    scores[expert] = is_softmax ? scores[expert] / sum : math::sigmoid(scores[expert]);
    candidates[expert] = candidate(
        gate.ranks_logits && call.bias.empty() ? logits[expert] : biased_score(scores, call.bias, expert),
        expert);
  }
  sync_warp();
  if (lane_index() == 0) keep_best_groups(gate, scores, call.bias, candidates, groups);
  sync_warp();

  const std::span<Bid> bids(call.bids + block_index() * gate.top_k, gate.top_k);
  uint64_t floor = 0;
  for (Bid& bid : bids) {
    const uint64_t best = merge_lanes(best_from(floor, candidates, lane_index(), kWarp),
                                      [](uint64_t own, uint64_t other) { return least(own, other); });
    if (lane_index() == 0) bid = make_bid(scores, call.bias, index_of(best));
    floor = best + 1;
  }
  if (lane_index() != 0) return;
  if (gate.norm == Norm::kBefore) normalise(bids);
  settle_weights(gate, bids);
  scale_by_expert(call.expert_scales, bids);
}

// A thread takes a run of bids. Counting them first gives every slot one writer, in the order of the tokens.
COBATCH_DEVICE void run(const AssignSlots& call, std::byte* shared) {
  const uint32_t expert = block_index();
  const uint32_t top_k = call.top_k;
  const uint32_t count = call.bids.size();
  const uint32_t share = (count + block_threads() - 1) / block_threads();
  const uint32_t first = thread_index() * share;
  const uint32_t end = least(first + share, count);
  uint32_t lower = 0;
  uint32_t own = 0;
  for (uint32_t bid = first; bid < end; ++bid) {
    lower += call.bids[bid].expert < expert ? 1 : 0;
    own += call.bids[bid].expert == expert ? 1 : 0;
  }
  auto* by_warp = reinterpret_cast<uint32_t*>(shared);  // [warps][lower, own]
  lower += sum_before(lower);
  uint32_t slot = sum_before(own);
  if (lane_index() == kWarp - 1) {
    by_warp[2 * warp_index()] = lower;
    by_warp[2 * warp_index() + 1] = slot + own;
  }
  sync_block();
  for (uint32_t warp = 0; warp < block_threads() / kWarp; ++warp)
    slot += by_warp[2 * warp] + (warp < warp_index() ? by_warp[2 * warp + 1] : 0);
  if (thread_index() == 0) call.expert_start[expert] = slot;
  if (thread_index() == 0 && expert == 0) {
    call.expert_start[call.experts] = count;
    call.token_start[count / top_k] = count;
  }

  for (uint32_t bid = first; bid < end; ++bid) {
    if (call.bids[bid].expert != expert) continue;
    const uint32_t token = bid / top_k;
    uint32_t use = token * top_k;
    if (bid == use) call.token_start[token] = use;
    for (const Bid& other : call.bids.subspan(token * top_k, top_k)) use += other.expert < expert ? 1 : 0;
    call.uses[use] = {expert, slot, call.bids[bid].weight};
    call.source[slot++] = token;
  }
}

}  // namespace cobatch::cuda
