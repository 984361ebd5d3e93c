#include "engine/ranks/traffic.h"

#include <algorithm>
#include <set>

#include "engine/numerics/rounding.h"

namespace cobatch {

void Traffic::add(const Traffic& other) {
  tokens += other.tokens;
  rows_sent += other.rows_sent;
  rows_returned += other.rows_returned;
  bytes += other.bytes;
  other_bytes += other.other_bytes;
  most_ranks = std::max(most_ranks, other.most_ranks);
  copied = copied || other.copied;
  load.resize(std::max(load.size(), other.load.size()));
  for (size_t rank = 0; rank < other.load.size(); ++rank) load[rank] += other.load[rank];
}

Traffic predict_traffic(const RankLayout& layout, size_t experts, size_t hidden,
                        std::span<const std::vector<uint32_t>> choices, bool sums, bool rows_by_slot) {
  const Holders holders(layout, experts);
  Traffic traffic{.tokens = choices.size(), .load = std::vector<uint64_t>(layout.ranks)};
  for (const std::vector<uint32_t>& chosen : choices) {
    std::multiset<uint32_t> slots;
    for (const uint32_t expert : chosen) ++traffic.load[*slots.insert(holders.homes()[expert])];
    const std::set<uint32_t> ranks(slots.begin(), slots.end());
    const size_t far_ranks = ranks.size() - ranks.count(0);
    const size_t far_slots = slots.size() - slots.count(0);
    traffic.most_ranks = std::max(traffic.most_ranks, ranks.size());
    traffic.rows_sent += rows_by_slot ? far_slots : far_ranks;
    traffic.rows_returned += sums ? far_ranks : far_slots;
  }
  traffic.bytes = hidden * (traffic.rows_sent * sizeof(Bf16) + traffic.rows_returned * sizeof(float));
  return traffic;
}

}  // namespace cobatch
