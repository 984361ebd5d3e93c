// Designs outside the routing procedure, as tables for the same combine and expert kernels.
#pragma once

#include <vector>

#include "engine/routing/dispatch.h"
#include "engine/routing/log.h"

namespace cobatch {

// Soft MoE, with one slot per expert and group. `mix` combines a group's tokens into each slot, weighted by a
// softmax over those tokens. `dispatch` gives each token all slots of its group, weighted as in `routing`.
void assign_soft_slots(const RoutingRule& rule, const RoutingInput& input, const Routing& routing,
                       Dispatch& mix, Dispatch& dispatch);

// Mixture of Depths: which tokens enter this layer, by their scores [tokens][1]. The choice is also logged.
std::vector<bool> choose_for_depth(const RoutingRule& rule, const RoutingInput& input, const RoutingLog& log);

// How many of a sequence's tokens before `position` entered it.
size_t count_entered(const RoutingLog& log, size_t sequence, size_t position);

}  // namespace cobatch
