#pragma once

#include "engine/routing/procedure.h"

namespace cobatch {

// Routes each MoE layer of one engine. Derive from it to replace the decisions.
class Router {
 public:
  explicit Router(const RoutingRule& rule) : rule_(rule) {}
  virtual ~Router() = default;

  const RoutingRule& rule() const { return rule_; }
  virtual void route(const RoutingInput& input, Routing& routing) { cobatch::route(rule_, input, routing); }

 private:
  RoutingRule rule_;
};

}  // namespace cobatch
