#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/routing/choice.h"

namespace cobatch {

// Ranks the experts for one token at a time. Every tie goes to the lower expert.
class Ranker {
 public:
  Ranker(const Gate& gate, std::span<const float> bias) : gate_(gate), bias_(bias) {}

  // The `count` best experts, best first.
  std::span<const uint32_t> rank(std::span<const float> logits, size_t count);

  // Of the token ranked last.
  std::span<const float> scores() const { return scores_; }  // unbiased, [experts]
  Bid bid_for(uint32_t expert) const { return make_bid(scores_, bias_, expert); }

 private:
  Gate gate_;
  std::span<const float> bias_;
  std::vector<float> scores_;
  std::vector<uint64_t> candidates_;
  std::vector<uint64_t> groups_;
  std::vector<uint32_t> ranked_;
};

}  // namespace cobatch
