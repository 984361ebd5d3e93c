// What the harness knows of how each routing design can tie one request to another.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/model/trace.h"
#include "harness/scenario/verdict.h"
#include "harness/targets/load.h"

namespace cobatch {

struct RoutingSuspect {
  Cause cause;
  std::string change;
  RoutingRule without;
};

// The parts of a rule that could make `first` differ although all before it was identical.
std::vector<RoutingSuspect> routing_suspects(const RoutingRule& rule, Op first);

// Why cases that showed no difference do not clear this rule, if so.
std::optional<std::string> routing_doubt(const RoutingRule& rule, size_t experts, const Load& load);

std::vector<std::string> routing_remarks(const RoutingRule& rule);

}  // namespace cobatch
