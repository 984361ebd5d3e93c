#include "engine/routing/dispatch.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace cobatch {

void Dispatch::assign(const Routing& routing) {
  resident.reset();
  // Counting two places up lets expert_start[e + 1] serve as expert e's cursor, and end as e + 1's start.
  expert_start.assign(routing.experts + 2, 0);
  for (const Bid& bid : routing.bids) expert_start[bid.expert + 2] += bid.granted() ? 1 : 0;
  std::partial_sum(expert_start.begin(), expert_start.end(), expert_start.begin());
  source.resize(expert_start.back());
  expert_start.pop_back();

  uses.clear();
  token_start.assign(1, 0);
  for (uint32_t token = 0; token < routing.tokens(); ++token) {
    for (const Bid& bid : routing.bids_of(token)) {
      if (!bid.granted()) continue;
      uses.push_back({bid.expert, expert_start[bid.expert + 1]++, bid.weight});
      source[uses.back().slot] = token;
    }
    std::ranges::sort(std::span(uses).subspan(token_start.back()), {}, &Use::expert);
    token_start.push_back(static_cast<uint32_t>(uses.size()));
  }
}

void Dispatch::assign_resident(const Tables& tables, size_t tokens, size_t top_k) {
  expert_start.clear();
  source.clear();
  uses.clear();
  token_start.resize(tokens + 1);
  for (size_t token = 0; token <= tokens; ++token) token_start[token] = token * top_k;
  resident = tables;
}

void move_weights_to_inputs(Dispatch& dispatch, Dispatch& mix) {
  mix.uses.resize(dispatch.slots());
  mix.token_start.resize(dispatch.slots() + 1);
  std::iota(mix.token_start.begin(), mix.token_start.end(), 0U);
  for (Dispatch::Use& use : dispatch.uses)
    mix.uses[use.slot] = {use.expert, dispatch.source[use.slot], std::exchange(use.weight, 1.0F)};
}

}  // namespace cobatch
