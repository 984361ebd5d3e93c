#include "harness/targets/routing_suspects.h"

namespace cobatch {
namespace {

bool draws_by_batch(const RoutingRule& rule) {
  return rule.second_expert != SecondExpert::kBest && rule.scope != Scope::kRequest;
}

}  // namespace

std::vector<RoutingSuspect> routing_suspects(const RoutingRule& rule, Op first) {
  std::vector<RoutingSuspect> found;
  const auto add = [&](Cause cause, const char* change) -> RoutingRule& {
    return found.emplace_back(RoutingSuspect{cause, change, rule}).without;
  };
  if (first == Op::kChoice && rule.bias_update > 0) add(Cause::kBiasUpdate, "a fixed bias").bias_update = 0;
  if ((first == Op::kChoice || first == Op::kSlots) && draws_by_batch(rule)) {
    add(Cause::kRandomness, "no random second expert").second_expert = SecondExpert::kBest;
  }
  // The choices and scores came just before the slots, and were identical.
  if (first == Op::kSlots && rule.capacity.limited()) add(Cause::kCapacity, "the limit lifted").capacity = {};
  if (first == Op::kExpertIn && rule.design == Design::kSoftBatch)
    add(Cause::kMixing, "mixing within requests").design = Design::kSoftSequence;
  if ((first == Op::kExpertIn && rule.is_soft()) ||
      (first == Op::kChoice && rule.design == Design::kOncePerRequest) ||
      (first == Op::kDepthChoice && rule.design == Design::kDepths)) {
    add(rule.design == Design::kSoftBatch ? Cause::kMixing : Cause::kLookahead, "token choice").design =
        Design::kTokenChoice;
  }
  return found;
}

std::optional<std::string> routing_doubt(const RoutingRule& rule, size_t experts, const Load& load) {
  if (rule.bias_update > 0)
    return "the bias follows earlier traffic, but no case had any; try a later arrival";
  if (draws_by_batch(rule))
    return "the random second expert follows the batch, but no case showed it; try a later position";
  if (load.refused() == 0 && rule.scope != Scope::kRequest && can_drop(rule, experts)) {
    return "the capacity limit can drop tokens, but no case reached it; try larger batches or \"crowding\" "
           "neighbours";
  }
  return std::nullopt;
}

std::vector<std::string> routing_remarks(const RoutingRule& rule) {
  if (!rule.experts_choose && !rule.is_soft() && rule.design != Design::kDepths &&
      rule.design != Design::kOncePerRequest)
    return {};
  return {
      "not causal: a token's result depends on later tokens of its step, so it changes with where a prompt "
      "is cut"};
}

}  // namespace cobatch
