#pragma once

#include <map>
#include <vector>

#include "engine/routing/log.h"
#include "engine/routing/procedure.h"

namespace cobatch {

// Routes each MoE layer of one engine, and keeps what routing carries from step to step. Derive from it to
// replace the decisions.
class Router {
 public:
  explicit Router(const RoutingRule& rule) : rule_(rule) {}
  virtual ~Router() = default;

  const RoutingRule& rule() const { return rule_; }

  // The values that the log needs for each position.
  size_t log_width() const;

  // Whether every token simply gets its top k, by no decision of a derived class. A device can then route.
  bool is_plain() const;

  virtual void route(const RoutingInput& input, const RoutingLog& log, Routing& routing);

 private:
  void route_within_requests(RoutingInput input, const RoutingLog& log, Routing& routing) const;
  void route_once_per_request(RoutingInput input, const RoutingLog& log, Routing& routing) const;
  void update_bias(std::span<float> bias, const Routing& routing) const;

  RoutingRule rule_;
  std::map<size_t, std::vector<float>> biases_;  // by layer, while the bias update is on
};

}  // namespace cobatch
