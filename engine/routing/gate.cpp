#include "engine/routing/gate.h"

#include <algorithm>

#include "engine/numerics/reduce.h"

namespace cobatch {

std::span<const uint32_t> Ranker::rank(std::span<const float> logits, size_t count) {
  scores_.assign(logits.begin(), logits.end());
  if (gate_.score == Score::kSoftmax) {
    softmax(scores_);
  } else {
    for (float& score : scores_) score = math::sigmoid(score);
  }
  candidates_.resize(scores_.size());
  for (size_t expert = 0; expert < scores_.size(); ++expert) {
    candidates_[expert] = candidate(
        gate_.ranks_logits && bias_.empty() ? logits[expert] : biased_score(scores_, bias_, expert), expert);
  }
  groups_.resize(gate_.groups);
  keep_best_groups(gate_, scores_, bias_, candidates_, groups_);
  std::ranges::partial_sort(candidates_, candidates_.begin() + static_cast<ptrdiff_t>(count));
  ranked_.resize(count);
  for (size_t rank = 0; rank < count; ++rank) ranked_[rank] = index_of(candidates_[rank]);
  return ranked_;
}

}  // namespace cobatch
