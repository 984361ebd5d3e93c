#include "engine/ranks/layout.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "engine/numerics/random.h"

namespace cobatch {
namespace {

// The ranks at which each group of experts is at home. Without a limit on the groups, one group has all
// ranks.
std::vector<std::vector<uint32_t>> ranks_of_groups(std::span<const uint32_t> homes, size_t ranks,
                                                   const Gate& gate) {
  if (gate.kept_groups >= gate.groups) {
    std::vector<uint32_t> all(ranks);
    std::iota(all.begin(), all.end(), 0U);
    return {all};
  }
  const size_t size = homes.size() / gate.groups;
  std::vector<std::set<uint32_t>> groups(gate.groups);
  for (size_t expert = 0; expert < homes.size(); ++expert) groups[expert / size].insert(homes[expert]);
  const std::set<uint32_t> taken(homes.begin(), homes.end());
  for (uint32_t rank = 0; rank < ranks; ++rank) {  // with more ranks than experts, some are nobody's home
    if (!taken.contains(rank)) groups[rank * gate.groups / ranks].insert(rank);
  }
  std::vector<std::vector<uint32_t>> lists;
  lists.reserve(groups.size());
  for (const std::set<uint32_t>& group : groups) lists.emplace_back(group.begin(), group.end());
  return lists;
}

}  // namespace

Holders::Holders(const RankLayout& layout, size_t experts)
    : layout_(layout), homes_(experts), holders_(experts) {
  for (size_t expert = 0; expert < experts; ++expert) {
    homes_[expert] = layout.placement == ExpertPlacement::kRoundRobin ? expert % layout.ranks
                                                                      : expert * layout.ranks / experts;
    if (layout.placement == ExpertPlacement::kShuffled)
      std::swap(homes_[expert], homes_[Random(layout.ranks).below(expert, expert + 1)]);
  }
  for (size_t expert = 0; expert < experts; ++expert) holders_[expert] = {homes_[expert]};
}

std::vector<std::vector<uint32_t>> Holders::by_rank() const {
  std::vector<std::vector<uint32_t>> held(layout_.ranks);
  for (uint32_t expert = 0; expert < holders_.size(); ++expert) {
    for (const uint32_t rank : holders_[expert]) held[rank].push_back(expert);
  }
  return held;
}

void Holders::choose_copies(std::span<const uint64_t> load, const Gate& gate) {
  const std::vector<std::vector<uint32_t>> groups = ranks_of_groups(homes_, layout_.ranks, gate);
  const auto allowed = [&](size_t expert) -> const auto& {
    return groups[expert * groups.size() / homes_.size()];
  };
  const auto share = [&](size_t expert) {
    return static_cast<double>(load[expert]) / static_cast<double>(holders_[expert].size());
  };
  std::vector<double> rank_load(layout_.ranks);
  const auto count_in = [&](size_t expert, double sign) {
    for (const uint32_t rank : holders_[expert]) rank_load[rank] += sign * share(expert);
  };
  for (size_t expert = 0; expert < homes_.size(); ++expert) {
    holders_[expert].resize(1);
    count_in(expert, 1);
  }
  for (size_t copy = 0; copy < layout_.copies; ++copy) {
    size_t busiest = SIZE_MAX;
    for (size_t expert = 0; expert < homes_.size(); ++expert) {
      if (holders_[expert].size() < allowed(expert).size() &&
          (busiest == SIZE_MAX || share(expert) > share(busiest)))
        busiest = expert;
    }
    if (busiest == SIZE_MAX) return;
    std::vector<uint32_t>& own = holders_[busiest];
    const uint32_t idlest = std::ranges::min(allowed(busiest), {}, [&](uint32_t rank) {
      return std::pair(std::ranges::count(own, rank), rank_load[rank]);
    });
    count_in(busiest, -1);
    own.push_back(idlest);
    count_in(busiest, 1);
  }
}

size_t most_ranks_reached(const RankLayout& layout, size_t experts, const Gate& gate) {
  std::vector<size_t> sizes;
  for (const auto& group : ranks_of_groups(Holders(layout, experts).homes(), layout.ranks, gate))
    sizes.push_back(group.size());
  std::ranges::sort(sizes, std::greater());
  sizes.resize(std::min(sizes.size(), gate.kept_groups));
  return std::min({std::reduce(sizes.begin(), sizes.end()), gate.top_k, layout.ranks});
}

}  // namespace cobatch
