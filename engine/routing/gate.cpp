#include "engine/routing/gate.h"

#include <algorithm>

#include "engine/numerics/reduce.h"

namespace cobatch {

namespace {

// Few of many soon have a bar that nearly all others fail at one comparison.
void move_best_to_front(std::span<uint64_t> candidates, size_t count) {
  constexpr size_t kFew = 32;
  if (count > kFew) {
    std::ranges::partial_sort(candidates, candidates.begin() + static_cast<ptrdiff_t>(count));
    return;
  }
  for (size_t next = 1; next < candidates.size() && count > 0; ++next) {
    uint64_t carried = candidates[next];
    if (next >= count && carried > candidates[count - 1]) continue;
    for (uint64_t& kept : candidates.first(std::min(next, count))) {
      const uint64_t worse = std::max(kept, carried);
      kept = std::min(kept, carried);
      carried = worse;
    }
    candidates[next] = carried;
  }
}

}  // namespace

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
  move_best_to_front(candidates_, count);
  ranked_.resize(count);
  for (size_t rank = 0; rank < count; ++rank) ranked_[rank] = index_of(candidates_[rank]);
  return ranked_;
}

}  // namespace cobatch
