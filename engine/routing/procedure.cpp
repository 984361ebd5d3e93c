#include "engine/routing/procedure.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "engine/numerics/random.h"
#include "engine/routing/gate.h"

namespace cobatch {
namespace {

using State = Bid::State;

class Procedure {
 public:
  Procedure(const RoutingRule& rule, const RoutingInput& input, Routing& routing)
      : rule_(rule), input_(input), routing_(routing), tokens_(input.logits.count) {
    routing_.experts = input.logits.width;
    routing_.tries = rule.tries(routing_.experts);
    routing_.bids.resize(tokens_ * routing_.tries);
    routing_.pools.assign(tokens_, {.tokens = tokens_});
  }

  void run() {
    flatten();
    make_bids();
    if (is_limited()) {
      form_pools();
      grant_slots();
    }
    for (size_t token = 0; token < tokens_; ++token) weigh(routing_.bids_of(token));
  }

 private:
  // The capacity-aware system lifts its limit while it decodes.
  bool is_limited() const {
    const bool decoding = std::ranges::all_of(input_.places, [](auto place) { return place.offset == 0; });
    const bool lifted = decoding && rule_.capacity.formula == Formula::kCapacityAware;
    return rule_.capacity.limited() && (!lifted || rule_.scope == Scope::kRequest);
  }

  void flatten() {
    order_.resize(tokens_);
    std::iota(order_.begin(), order_.end(), 0U);
    if (rule_.layout == Layout::kTimeMajor) {
      std::ranges::stable_sort(order_, {}, [&](uint32_t token) { return input_.places[token].offset; });
    }
  }

  // Real systems draw for the whole batch at once, so a draw follows the step and the place in it.
  Random draws(std::string_view purpose, size_t flat_index) const {
    const Random layer = Random(rule_.seed).fork(purpose).fork(input_.layer);
    if (rule_.scope == Scope::kRequest) return layer.fork(input_.places[order_[flat_index]].position);
    return layer.fork(input_.step).fork(flat_index);
  }

  void make_bids() {
    Ranker ranker(rule_.gate, input_.bias);
    for (size_t flat_index = 0; flat_index < tokens_; ++flat_index) {
      const uint32_t token = order_[flat_index];
      const std::span<Bid> bids = routing_.bids_of(token);
      auto ranked = ranker.rank(input_.logits[token], bids.size());
      if (input_.places[token].sequence < input_.chosen.count)
        ranked = input_.chosen[input_.places[token].sequence];
      std::ranges::transform(ranked, bids.begin(), [&](uint32_t expert) { return ranker.bid_for(expert); });
      if (rule_.second_expert == SecondExpert::kSampled)
        bids[1] = ranker.bid_for(sample_other(flat_index, ranked[0]));
      if (rule_.gate.norm == Norm::kBefore) normalise(bids);
      if (rule_.second_expert == SecondExpert::kThinned &&
          draws("thin", flat_index).unit(0) >= bids[1].weight / rule_.thinning) {
        bids[1].state = State::kUnused;
      }
      if (input_.places[token].padding && rule_.padding == Padding::kSkip) {
        for (Bid& bid : bids) bid.state = State::kUnused;
      }
    }
  }

  uint32_t sample_other(size_t flat_index, uint32_t best) const {
    const Random random = draws("second", flat_index);
    const auto logits = input_.logits[order_[flat_index]];
    std::pair<uint32_t, uint32_t> winner{UINT32_MAX, UINT32_MAX};
    for (uint32_t expert = 0; expert < logits.size(); ++expert) {
      if (expert == best) continue;
      winner = std::min(winner, {descending_key(logits[expert] + random.gumbel(expert)), expert});
    }
    return winner.second;
  }

  size_t pool_of(size_t flat_index) const {
    const uint32_t sequence = input_.places[order_[flat_index]].sequence;
    switch (rule_.scope) {
      case Scope::kSequence:
        return sequence / rule_.group_size;
      case Scope::kChunk:
        return flat_index / rule_.group_size;
      case Scope::kRequest:
        return sequence;
      case Scope::kRank:
        return flat_index / ceil_div(tokens_, input_.homes.ranks);
      case Scope::kBatch:
        break;
    }
    return 0;
  }

  void form_pools() {
    std::vector<size_t> sizes(
        tokens_ == 0
            ? 0
            : tokens_ + input_.places.back().sequence);  // padding counts, even where it bids for nothing
    for (size_t flat_index = 0; flat_index < tokens_; ++flat_index) ++sizes[pool_of(flat_index)];
    for (size_t flat_index = 0; flat_index < tokens_; ++flat_index) {
      const size_t pool = pool_of(flat_index);
      const uint32_t token = order_[flat_index];
      const size_t size = rule_.scope == Scope::kRequest ? input_.places[token].position + 1 : sizes[pool];
      routing_.pools[token] = {static_cast<uint32_t>(pool), size,
                               rule_.capacity.slots(size, routing_.experts, rule_.gate.top_k)};
    }
  }

  uint32_t priority_key(uint32_t flat_index, uint32_t rank) const {
    const std::span<const Bid> bids = routing_.bids_of(order_[flat_index]);
    switch (rule_.priority) {
      case Priority::kReverse:
        return ~flat_index;
      case Priority::kTop1:
        return descending_key(bids[0].score);
      case Priority::kWeight:
        return descending_key(bids[rank].weight);
      case Priority::kRandom:
        return static_cast<uint32_t>(draws("priority", flat_index).bits(rank));
      case Priority::kPosition:
        break;
    }
    return flat_index;
  }

  struct Turn {
    uint64_t major;  // the pool, then the rank under a choice-major sweep
    uint64_t minor;  // the priority, then the flat index
    uint32_t rank;

    bool operator<(const Turn& other) const {
      return std::tie(major, minor, rank) < std::tie(other.major, other.minor, other.rank);
    }
  };

  std::vector<Turn> queue() const {
    std::vector<Turn> turns;
    turns.reserve(routing_.bids.size());
    for (uint32_t flat_index = 0; flat_index < tokens_; ++flat_index) {
      const uint64_t pool = routing_.pools[order_[flat_index]].id;
      for (uint32_t rank = 0; rank < routing_.tries; ++rank) {
        if (routing_.bids_of(order_[flat_index])[rank].state == State::kUnused) continue;
        turns.push_back({pool << 32 | (rule_.sweep == Sweep::kChoiceMajor ? rank : 0),
                         uint64_t{priority_key(flat_index, rank)} << 32 | flat_index, rank});
      }
    }
    std::sort(turns.begin(), turns.end());
    return turns;
  }

  // The account that an expert's slots are counted in.
  size_t account_of(uint32_t expert) const {
    if (rule_.budget == Budget::kExpert) return expert;
    return input_.homes.of_experts.empty() ? 0 : input_.homes.of_experts[expert];
  }

  void grant_slots() {
    std::vector<uint32_t> load(std::max(routing_.experts, input_.homes.ranks));
    std::vector<uint32_t> sharers(load.size());
    for (uint32_t expert = 0; expert < routing_.experts; ++expert) ++sharers[account_of(expert)];
    std::vector<uint32_t> kept(tokens_);
    uint32_t current_pool = UINT32_MAX;
    for (const Turn& turn : queue()) {
      const uint32_t token = order_[static_cast<uint32_t>(turn.minor)];
      const SlotPool& pool = routing_.pools[token];
      if (std::exchange(current_pool, pool.id) != pool.id) {
        std::ranges::fill(load, 0U);
        if (pool.id < input_.held.count) std::ranges::copy(input_.held[pool.id], load.begin());
      }
      Bid& bid = routing_.bids_of(token)[turn.rank];
      const size_t account = account_of(bid.expert);
      if (kept[token] == rule_.most_kept(routing_.experts)) {
        bid.state = State::kUnused;
      } else if (load[account] / sharers[account] >= pool.slots) {
        bid.state = State::kRefused;
      } else {
        ++load[account];
        ++kept[token];
      }
    }
  }

  void weigh(std::span<Bid> bids) const {
    size_t kept = 0;  // without a limit, nothing has retired the spare tries yet
    for (Bid& bid : bids) {
      if (bid.granted() && ++kept > rule_.most_kept(routing_.experts)) bid.state = State::kUnused;
    }
    settle_weights(rule_.gate, bids);
  }

  const RoutingRule& rule_;
  const RoutingInput& input_;
  Routing& routing_;
  size_t tokens_;
  std::vector<uint32_t> order_;  // flat index -> token
};

}  // namespace

size_t chunk_length(std::span<const TokenPlace> places, size_t first) {
  const auto rest = places.subspan(first);
  return std::ranges::find_if(
             rest, [&](TokenPlace place) { return place.padding || place.sequence != rest[0].sequence; }) -
         rest.begin();
}

void route(const RoutingRule& rule, const RoutingInput& input, Routing& routing) {
  Procedure(rule, input, routing).run();
}

bool can_drop(const RoutingRule& rule, size_t experts) {
  const auto overflows = [&](size_t tokens) {
    return rule.capacity.slots(tokens, experts, rule.gate.top_k) < tokens;
  };
  // Rounding decides for groups of up to a few tokens per expert, and the slope for large ones.
  const size_t largest = rule.scope == Scope::kChunk ? rule.group_size : size_t{1} << 24;
  for (size_t tokens = 1; tokens < std::min(largest, 4 * experts); ++tokens) {
    if (overflows(tokens)) return true;
  }
  return overflows(largest);
}

}  // namespace cobatch
