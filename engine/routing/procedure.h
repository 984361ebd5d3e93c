#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/base/rows.h"
#include "engine/routing/rule.h"

namespace cobatch {

// Where a token stands in its step and in its request.
struct TokenPlace {
  uint32_t sequence = 0;  // counted within the step
  uint32_t offset = 0;    // within its sequence's part of the step
  uint32_t position = 0;  // within its request
  bool padding = false;
};

// The tokens from `first` on that belong to its sequence, without padding.
size_t chunk_length(std::span<const TokenPlace> places, size_t first);

struct RankHomes {
  size_t ranks = 1;
  std::span<const uint32_t> of_experts{};  // may be empty with one rank
};

struct RoutingInput {
  ConstRows logits;                    // [tokens][experts]
  std::span<const TokenPlace> places;  // [tokens], sequence by sequence
  std::span<const float> bias{};       // empty or [experts]
  RowsOf<const uint32_t> held{};       // for Scope::kRequest: [sequences][experts] slots of earlier steps
  RowsOf<const uint32_t> chosen{};     // if set: [sequences][top_k] experts, in place of each token's own
  size_t layer = 0;                    // layer and step key the random modes
  size_t step = 0;
  RankHomes homes{};
};

// One token's claim on one expert.
struct Bid {
  enum class State : uint8_t {
    kGranted,
    kRefused,  // the expert was full
    kUnused    // never made: skipped padding, a thinned second expert, or a spare try that was not needed
  };
  uint32_t expert = 0;
  float score = 0.0F;   // what it was ranked by: the gate's score plus any bias
  float weight = 0.0F;  // final if granted
  State state = State::kGranted;

  constexpr bool granted() const { return state == State::kGranted; }
};

// The tokens that share an expert's slots.
struct SlotPool {
  uint32_t id = 0;
  size_t tokens = 0;
  size_t slots = kUnlimited;  // per expert
};

struct Routing {
  size_t experts = 0;
  size_t tries = 0;
  std::vector<Bid> bids;        // [tokens][tries], best first
  std::vector<SlotPool> pools;  // [tokens]

  size_t tokens() const { return pools.size(); }
  std::span<Bid> bids_of(size_t token) { return std::span(bids).subspan(token * tries, tries); }
  std::span<const Bid> bids_of(size_t token) const { return std::span(bids).subspan(token * tries, tries); }
};

// Scores the tokens, hands out slots and weighs what was granted. `routing` is reused for its memory only.
void route(const RoutingRule& rule, const RoutingInput& input, Routing& routing);

// Whether a group of some size could overflow an expert.
bool can_drop(const RoutingRule& rule, size_t experts);

}  // namespace cobatch
