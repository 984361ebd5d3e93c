#include "engine/routing/designs.h"

#include "engine/numerics/reduce.h"

namespace cobatch {

void assign_soft_slots(const RoutingRule& rule, const RoutingInput& input, const Routing& routing,
                       Dispatch& mix, Dispatch& dispatch) {
  const auto group_of = [&](size_t token) {
    return rule.design == Design::kSoftBatch ? 0 : input.places[token].sequence;
  };
  std::vector<std::vector<uint32_t>> groups(group_of(routing.tokens() - 1) + 1);
  for (uint32_t token = 0; token < routing.tokens(); ++token) {
    if (!input.places[token].padding || rule.padding == Padding::kCompete)
      groups[group_of(token)].push_back(token);
  }

  mix = {{}, {}, {0}, {}};
  dispatch = {{0}, std::vector<uint32_t>(routing.experts * groups.size()), {0}, {}};
  std::vector<float> weights;
  for (uint32_t expert = 0; expert < routing.experts; ++expert) {
    for (const std::vector<uint32_t>& tokens : groups) {
      weights.clear();
      for (const uint32_t token : tokens) weights.push_back(input.logits[token][expert]);
      softmax(weights);
      for (size_t i = 0; i < tokens.size(); ++i) mix.uses.push_back({expert, tokens[i], weights[i]});
      mix.token_start.push_back(mix.uses.size());
    }
    dispatch.expert_start.push_back((expert + 1) * groups.size());
  }
  for (size_t token = 0; token < routing.tokens(); ++token) {
    dispatch.uses.resize(dispatch.uses.size() + routing.experts);
    for (const Bid& bid : routing.bids_of(token)) {
      const auto slot = static_cast<uint32_t>(bid.expert * groups.size() + group_of(token));
      dispatch.uses[token * routing.experts + bid.expert] = {bid.expert, slot, bid.weight};
    }
    dispatch.token_start.push_back(dispatch.uses.size());
  }
}

std::vector<bool> choose_for_depth(const RoutingRule& rule, const RoutingInput& input,
                                   const RoutingLog& log) {
  // The top share of a sequence is expert choice with one expert.
  Routing contest;
  route({.gate = {.top_k = 1, .score = Score::kSigmoid},
         .capacity = {Formula::kFraction, rule.depth_share},
         .scope = Scope::kSequence,
         .priority = Priority::kWeight,
         .padding = Padding::kSkip},
        input, contest);
  std::vector<bool> entering(contest.tokens());
  for (size_t token = 0; token < entering.size(); ++token) {
    const TokenPlace& place = input.places[token];
    if (place.padding) continue;
    const bool alone = place.offset == 0 && chunk_length(input.places, token) == 1;  // so there is no contest
    entering[token] = alone || rule.design == Design::kDepthsCausal ? input.logits[token][0] > 0
                                                                    : contest.bids[token].granted();
    log.at(place.sequence, place.position)[0] = entering[token] ? 1 : 0;
  }
  return entering;
}

size_t count_entered(const RoutingLog& log, size_t sequence, size_t position) {
  size_t count = 0;
  while (position-- > 0) count += log.at(sequence, position)[0];
  return count;
}

}  // namespace cobatch
