#include "engine/runtime/sampler.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "engine/numerics/random.h"
#include "engine/numerics/reduce.h"
#include "engine/routing/choice.h"

namespace cobatch {
namespace {

// The best two scores offered. Tokens come in ascending order, so the lower one wins a tie.
class Podium {
 public:
  bool admits(float score) const { return score > second_; }
  void offer(Token token, float score) {
    if (!admits(score)) return;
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

// A token's probability, times the sum of all weights.
struct Weigh {
  float max;
  float temperature;

  float operator()(float logit) const { return math::exp((logit - max) / temperature); }
};

// Candidates, best first, and the weight of all tokens that are better still.
struct Ranking {
  std::vector<uint64_t> candidates;
  double weight_before = 0;
};

Ranking rank_best(std::span<const float> logits, size_t count) {
  std::vector<uint64_t> candidates(logits.size());
  for (Token token = 0; token < logits.size(); ++token) candidates[token] = candidate(logits[token], token);
  std::ranges::partial_sort(candidates, candidates.begin() + static_cast<ptrdiff_t>(count));
  candidates.resize(count);
  return {std::move(candidates)};
}

// Spares a sort of the vocabulary: tokens fall into bands by their logit, and only the band that reaches
// `needed` is ranked. Before the last band a weight is at least 2^-27 of the total, so fp64 sums are exact in
// any order.
Ranking rank_band(std::span<const float> logits, std::span<const float> weights, Weigh weigh, float total,
                  double needed) {
  std::vector<double> bands(1 + std::min<size_t>(logits.size() / 8, 1023));
  const auto last = static_cast<float>(bands.size() - 1);
  const float bands_per_logit = last / std::log(0x1p27F / total) / weigh.temperature;
  const auto band_of = [&](Token token) {
    const float depth = (weigh.max - logits[token]) * bands_per_logit;
    return static_cast<uint32_t>(depth >= 0 && depth < last ? depth : last);
  };
  for (Token token = 0; token < logits.size(); ++token) bands[band_of(token)] += weights[token];
  Ranking ranking;
  uint32_t band = 0;
  while (band + 1 < bands.size() && !(ranking.weight_before + bands[band] >= needed))
    ranking.weight_before += bands[band++];
  for (Token token = 0; token < logits.size(); ++token) {
    if (band_of(token) == band) ranking.candidates.push_back(candidate(logits[token], token));
  }
  std::ranges::sort(ranking.candidates);
  return ranking;
}

// The last candidate that top-k and then top-p leave.
uint64_t worst_kept(std::span<const float> logits, const Sampling& sampling) {
  const bool limited = sampling.top_k > 0 && sampling.top_k < logits.size();
  Ranking ranking = limited ? rank_best(logits, sampling.top_k) : Ranking{};
  if (sampling.top_p >= 1.0F) return limited ? ranking.candidates.back() : UINT64_MAX;

  const Weigh weigh{row_max(logits), sampling.temperature};
  const auto logit_of = [&](uint64_t one) { return logits[index_of(one)]; };
  // The total is summed by rank under top-k, and otherwise by token.
  std::vector<float> weights(limited ? sampling.top_k : logits.size());
  if (limited) {
    std::ranges::transform(ranking.candidates, weights.begin(), weigh, logit_of);
  } else {
    std::ranges::transform(logits, weights.begin(), weigh);
  }
  const float total = row_sum(weights);
  const double needed = static_cast<double>(sampling.top_p) * total;
  if (!limited) ranking = rank_band(logits, weights, weigh, total, needed);

  double kept = ranking.weight_before;
  for (const uint64_t one : ranking.candidates) {
    kept += weigh(logit_of(one));
    if (!(kept < needed)) return one;
  }
  return limited ? ranking.candidates.back() : UINT64_MAX;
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
    const float logit = logits[token];
    if (podium.admits(logit + sampling.temperature * random.gumbel_ceiling(token)) &&
        candidate(logit, token) <= worst)
      podium.offer(token, logit + sampling.temperature * random.gumbel(token));
  }
  return podium.result();
}

}  // namespace cobatch
