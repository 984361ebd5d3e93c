#include "engine/runtime/sampler.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "engine/numerics/random.h"
#include "engine/numerics/reduce.h"
#include "engine/routing/gate.h"

namespace cobatch {
namespace {

// The best two scores offered. Tokens come in ascending order, so the lower one wins a tie.
class Podium {
 public:
  void offer(Token token, float score) {
    if (!(score > second_)) return;
    if (score > first_) {
      sample_.runner_up = std::exchange(sample_.token, token);
      second_ = std::exchange(first_, score);
    } else {
      sample_.runner_up = token;
      second_ = score;
    }
  }
  Sample result() const { return {sample_.token, sample_.runner_up, first_ - second_}; }

 private:
  Sample sample_;
  float first_ = -math::kInfinity;
  float second_ = -math::kInfinity;
};

// Candidates in the order of their tokens. A radix sort of the keys leaves ties in that order.
void sort_best_first(std::vector<uint64_t>& candidates, std::vector<uint64_t>& spare) {
  spare.resize(candidates.size());
  for (size_t shift = 32; shift < 64; shift += 8) {
    std::array<uint32_t, 256> places{};
    for (const uint64_t candidate : candidates) ++places[candidate >> shift & 255];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
    for (const uint64_t candidate : candidates) spare[places[candidate >> shift & 255]++] = candidate;
    candidates.swap(spare);
  }
}

// Smaller is better.
uint64_t candidate_of(std::span<const float> logits, Token token) {
  return uint64_t{descending_key(logits[token])} << 32 | token;
}

}  // namespace

Sample Sampler::sample(std::span<const float> logits, const Sequence& sequence) {
  const Sampling& sampling = sequence.request->sampling;
  Podium podium;
  if (sampling.temperature == 0.0F) {
    for (Token token = 0; token < logits.size(); ++token) podium.offer(token, logits[token]);
    return podium.result();
  }
  // Each token gets noise of its own, so a small change of the logits rarely changes the sample.
  const Random random = Random(sampling.seed.value_or(0)).fork(sequence.tokens.size());
  const uint64_t worst = worst_kept(logits, sampling);
  for (Token token = 0; token < logits.size(); ++token) {
    if (candidate_of(logits, token) <= worst)
      podium.offer(token, logits[token] + sampling.temperature * random.gumbel(token));
  }
  return podium.result();
}

uint64_t Sampler::worst_kept(std::span<const float> logits, const Sampling& sampling) {
  const bool limited = sampling.top_k > 0 && sampling.top_k < logits.size();
  if (!limited && sampling.top_p >= 1.0F) return UINT64_MAX;
  candidates_.resize(logits.size());
  for (Token token = 0; token < logits.size(); ++token) candidates_[token] = candidate_of(logits, token);
  // The weights are summed by rank under top-k, and otherwise by token.
  if (limited) {
    std::ranges::nth_element(candidates_, candidates_.begin() + static_cast<ptrdiff_t>(sampling.top_k));
    candidates_.resize(sampling.top_k);
    std::ranges::sort(candidates_);
    if (sampling.top_p >= 1.0F) return candidates_.back();
  }
  weights_.resize(candidates_.size());
  std::ranges::transform(candidates_, weights_.begin(),
                         [&](uint64_t one) { return logits[static_cast<Token>(one)]; });
  const float max = row_max(logits);
  const float temperature = sampling.temperature;
  for (float& weight : weights_) weight = math::exp((weight - max) / temperature);
  if (!limited) sort_best_first(candidates_, spare_);

  const double needed = static_cast<double>(sampling.top_p) * row_sum(weights_);
  size_t kept = 0;
  for (double mass = 0; kept < candidates_.size() && (kept == 0 || mass < needed); ++kept)
    mass += weights_[limited ? kept : static_cast<Token>(candidates_[kept])];
  return candidates_[kept - 1];
}

}  // namespace cobatch
