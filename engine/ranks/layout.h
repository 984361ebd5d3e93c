#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/routing/rule.h"

namespace cobatch {

constexpr size_t kMaxRanks = 4096;

enum class ExpertPlacement : uint8_t { kContiguous, kRoundRobin, kShuffled };
constexpr auto enum_names(ExpertPlacement) { return spellings("contiguous", "round-robin", "shuffled"); }

// How a model is spread over ranks. Rank 0 also runs all that is not a routed expert.
struct RankLayout {
  size_t ranks = 1;
  ExpertPlacement placement = ExpertPlacement::kContiguous;
  size_t copies = 0;           // of the busiest experts, in each layer
  size_t rebalance_every = 4;  // steps, after which the copies are chosen anew
  size_t tensor_ranks = 1;     // over which each product is split

  bool operator==(const RankLayout&) const = default;
};

// Departures from a layout.
struct RankChoice {
  std::optional<size_t> ranks{};
  std::optional<ExpertPlacement> placement{};
  std::optional<size_t> copies{};
  std::optional<size_t> rebalance_every{};
  std::optional<size_t> tensor_ranks{};

  bool operator==(const RankChoice&) const = default;
  RankLayout over(const RankLayout& usual) const {
    return {ranks.value_or(usual.ranks), placement.value_or(usual.placement), copies.value_or(usual.copies),
            rebalance_every.value_or(usual.rebalance_every), tensor_ranks.value_or(usual.tensor_ranks)};
  }
};

// Which ranks hold each expert of one layer.
class Holders {
 public:
  Holders(const RankLayout& layout, size_t experts);

  std::span<const uint32_t> homes() const { return homes_; }
  std::span<const uint32_t> of(size_t expert) const { return holders_[expert]; }  // its home first
  std::vector<std::vector<uint32_t>> by_rank() const;

  // Drops all copies. Then, again and again, the expert with the most load for each of its holders is copied
  // to the rank with the least. Under a gate that keeps only some groups, a copy stays on the ranks of its
  // group, so that a token reaches no more ranks than it could before.
  void choose_copies(std::span<const uint64_t> load, const Gate& gate);

 private:
  RankLayout layout_;
  std::vector<uint32_t> homes_;
  std::vector<std::vector<uint32_t>> holders_;
};

// The most ranks that one token's experts can lie on.
size_t most_ranks_reached(const RankLayout& layout, size_t experts, const Gate& gate);

}  // namespace cobatch
