// How one token orders and weighs its experts: one source for the host and the device.
#pragma once

#include <cstdint>
#include <span>

#include "engine/numerics/math.h"
#include "engine/routing/procedure.h"

namespace cobatch {

// An integer that sorts ascending as `value` descends. It orders NaN too, which a float comparison cannot.
COBATCH_INLINE uint32_t descending_key(float value) {
  const uint32_t bits = bits_of(value + 0.0F);  // -0 ties with +0
  return (bits >> 31) != 0 ? bits : bits ^ 0x7fffffffU;
}

// The least candidate is the best, and a tie goes to the lower index.
COBATCH_INLINE uint64_t candidate(float score, size_t index) {
  return uint64_t{descending_key(score)} << 32 | index;
}
COBATCH_INLINE uint32_t index_of(uint64_t candidate) { return static_cast<uint32_t>(candidate); }

// The best that is not below `floor`, among every `step`th candidate from `first` on.
COBATCH_INLINE uint64_t best_from(uint64_t floor, std::span<const uint64_t> candidates, size_t first = 0,
                                  size_t step = 1) {
  uint64_t best = UINT64_MAX;
  for (size_t i = first; i < candidates.size(); i += step)
    best = candidates[i] >= floor && candidates[i] < best ? candidates[i] : best;
  return best;
}

// `bias` is empty or [experts]. It steers the ranking and never enters a weight.
COBATCH_INLINE float biased_score(std::span<const float> scores, std::span<const float> bias, size_t expert) {
  return scores[expert] + (bias.empty() ? 0.0F : bias[expert]);
}

COBATCH_INLINE Bid make_bid(std::span<const float> scores, std::span<const float> bias, uint32_t expert) {
  return {expert, biased_score(scores, bias, expert), scores[expert]};
}

// Makes the experts of all other groups rank last. `groups` is room for [gate.groups].
COBATCH_INLINE void keep_best_groups(const Gate& gate, std::span<const float> scores,
                                     std::span<const float> bias, std::span<uint64_t> candidates,
                                     std::span<uint64_t> groups) {
  if (gate.kept_groups >= gate.groups) return;
  const size_t size = scores.size() / gate.groups;
  for (size_t group = 0; group < gate.groups; ++group) {
    float sum = 0.0F;
    uint64_t floor = 0;
    for (size_t taken = 0; taken < gate.group_best; ++taken) {
      const uint64_t best = best_from(floor, candidates.subspan(group * size, size));
      sum += biased_score(scores, bias, index_of(best));
      floor = best + 1;
    }
    groups[group] = candidate(sum, group);
  }
  uint64_t first_dropped = 0;
  for (size_t kept = 0; kept < gate.kept_groups; ++kept) first_dropped = best_from(first_dropped, groups) + 1;
  for (size_t group = 0; group < gate.groups; ++group) {
    if (groups[group] < first_dropped) continue;
    for (uint64_t& member : candidates.subspan(group * size, size)) member |= uint64_t{UINT32_MAX} << 32;
  }
}

// Sums in rank order. The floor leaves a token without experts at zero.
COBATCH_INLINE void normalise(std::span<Bid> bids) {
  float sum = 0.0F;
  for (const Bid& bid : bids) sum += bid.granted() ? bid.weight : 0.0F;
  for (Bid& bid : bids) bid.weight /= math::max(sum, 0x1p-23F);
}

// Once it is known which bids were granted.
COBATCH_INLINE void settle_weights(const Gate& gate, std::span<Bid> bids) {
  if (gate.norm == Norm::kAfter) normalise(bids);
  for (Bid& bid : bids) bid.weight = bid.granted() ? bid.weight * gate.scale : 0.0F;
}

// `scales` is empty or [experts]. They belong to the model, so they follow whatever rule set the weights.
COBATCH_INLINE void scale_by_expert(std::span<const float> scales, std::span<Bid> bids) {
  if (scales.empty()) return;
  for (Bid& bid : bids) bid.weight *= scales[bid.expert];
}

}  // namespace cobatch
