#pragma once

#include "harness/targets/server/api.h"

namespace cobatch {

// What came of requests that were sent to meet in the server.
struct GroupOutcome {
  std::vector<Completion> completions;  // by order
  std::vector<size_t> company;  // by order: the most requests shown to be running with it, itself included
  size_t peak = 0;              // the gauge's highest reading
};

// Sends the orders in waves, by their arrival, and reads the gauge meanwhile if there is one. `step_seconds`
// is a guess at the length of a step. Throws Busy if any call was turned away.
GroupOutcome send_group(Http& http, const Api& api, std::span<const Order> orders, const Gauge* gauge,
                        double step_seconds);

// Of a call to the gauge's route that is done. Nothing if it failed.
std::optional<size_t> read_gauge(const Gauge& gauge, const Http::Call& call);

}  // namespace cobatch
