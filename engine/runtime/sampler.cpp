#include "engine/runtime/sampler.h"

#include <algorithm>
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
  keep_candidates(logits, sampling);
  for (const uint64_t candidate : candidates_) {
    const auto token = static_cast<Token>(candidate);
    podium.offer(token, logits[token] + sampling.temperature * random.gumbel(token));
  }
  return podium.result();
}

void Sampler::keep_candidates(std::span<const float> logits, const Sampling& sampling) {
  candidates_.resize(logits.size());
  for (Token token = 0; token < logits.size(); ++token) {
    candidates_[token] = uint64_t{descending_key(logits[token])} << 32 | token;
  }
  const size_t top_k = sampling.top_k == 0 ? logits.size() : std::min(sampling.top_k, logits.size());
  if (top_k == logits.size() && sampling.top_p >= 1.0F) return;

  size_t sorted = 0;
  const auto sort_up_to = [&](size_t end) {
    const auto at = [&](size_t index) { return candidates_.begin() + static_cast<ptrdiff_t>(index); };
    std::nth_element(at(sorted), at(end), candidates_.end());
    std::sort(at(sorted), at(end));
    sorted = end;
  };
  if (top_k < logits.size()) sort_up_to(top_k);
  candidates_.resize(top_k);
  if (sampling.top_p < 1.0F) {
    const float max = row_max(logits);
    const auto weight = [&](size_t index) {
      return math::exp((logits[static_cast<Token>(candidates_[index])] - max) / sampling.temperature);
    };
    weights_.resize(top_k);
    for (size_t index = 0; index < top_k; ++index) weights_[index] = weight(index);
    const double needed = static_cast<double>(sampling.top_p) * row_sum(weights_);
    size_t kept = 0;
    for (double mass = 0; kept < top_k && (kept == 0 || mass < needed); mass += weight(kept++)) {
      if (kept == sorted) sort_up_to(std::min(top_k, 8 * sorted + 64));  // the nucleus is usually small
    }
    candidates_.resize(kept);
  }
  std::ranges::sort(candidates_, {}, [](uint64_t candidate) { return static_cast<Token>(candidate); });
}

}  // namespace cobatch
