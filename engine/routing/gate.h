#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/numerics/rounding.h"
#include "engine/routing/rule.h"

namespace cobatch {

// An integer that sorts ascending as `value` descends. It orders NaN too, which a float comparison cannot.
inline uint32_t descending_key(float value) {
  const uint32_t bits = bits_of(value + 0.0F);  // -0 ties with +0
  return (bits >> 31) != 0 ? bits : bits ^ 0x7fffffffU;
}

// Ranks the experts for one token at a time. Every tie goes to the lower expert.
class Ranker {
 public:
  // `bias` is empty or [experts]. It steers the ranking and never enters a weight.
  Ranker(const Gate& gate, std::span<const float> bias) : gate_(gate), bias_(bias) {}

  // The `count` best experts, best first.
  std::span<const uint32_t> rank(std::span<const float> logits, size_t count);

  // The unbiased scores [experts] of the token ranked last.
  std::span<const float> scores() const { return scores_; }
  float biased(size_t expert) const { return scores_[expert] + (bias_.empty() ? 0.0F : bias_[expert]); }

 private:
  void keep_best_groups();

  Gate gate_;
  std::span<const float> bias_;
  std::vector<float> scores_;
  std::vector<uint64_t> candidates_;  // descending_key of the biased score, then the expert
  std::vector<uint64_t> groups_;
  std::vector<uint32_t> ranked_;
};

}  // namespace cobatch
