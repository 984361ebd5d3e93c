#include "engine/routing/gate.h"

#include <algorithm>

#include "engine/numerics/reduce.h"

namespace cobatch {
namespace {

uint64_t candidate(float score, size_t index) { return uint64_t{descending_key(score)} << 32 | index; }
uint32_t index_of(uint64_t candidate) { return static_cast<uint32_t>(candidate); }

void sort_best(std::span<uint64_t> candidates, size_t count) {
  std::ranges::partial_sort(candidates, candidates.begin() + static_cast<ptrdiff_t>(count));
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
    candidates_[expert] = candidate(biased(expert), expert);
  }
  if (gate_.kept_groups < gate_.groups) keep_best_groups();
  sort_best(candidates_, count);
  ranked_.resize(count);
  std::ranges::transform(std::span(candidates_).first(count), ranked_.begin(), index_of);
  return ranked_;
}

void Ranker::keep_best_groups() {
  const size_t size = scores_.size() / gate_.groups;
  const auto members = [&](size_t group) { return std::span(candidates_).subspan(group * size, size); };
  groups_.clear();
  for (size_t group = 0; group < gate_.groups; ++group) {
    sort_best(members(group), gate_.group_best);
    float sum = 0.0F;
    for (const uint64_t member : members(group).first(gate_.group_best)) {
      sum += biased(index_of(member));
    }
    groups_.push_back(candidate(sum, group));
  }
  sort_best(groups_, gate_.kept_groups);
  for (const uint64_t group : std::span(groups_).subspan(gate_.kept_groups)) {
    for (uint64_t& member : members(index_of(group))) member |= uint64_t{UINT32_MAX} << 32;  // ranks last
  }
}

}  // namespace cobatch
