#pragma once

#include <cstdint>
#include <vector>

#include "engine/routing/procedure.h"
#include "harness/record/record.h"

namespace cobatch {

// Running totals of how tokens spread over the experts. Padding rows are left out.
class Load {
 public:
  void add(const RoutingRule& rule, const RoutingInput& input, const Routing& routing);
  void add(const Load& other);

  bool empty() const { return tokens_ == 0; }
  uint64_t wanted() const { return wanted_; }
  uint64_t dropped() const { return dropped_; }
  uint64_t refused() const { return refused_; }
  LoadFigures figures() const;

 private:
  struct LayerTotals {
    std::vector<uint64_t> granted;    // [experts]
    std::vector<uint64_t> first;      // tokens whose first choice it was, before any drop
    std::vector<double> probability;  // summed over the tokens
  };

  LayerTotals& layer(size_t index, size_t experts);

  std::vector<LayerTotals> layers_;
  uint64_t tokens_ = 0;  // counted once per layer
  uint64_t wanted_ = 0;
  uint64_t dropped_ = 0;
  uint64_t refused_ = 0;  // bids; a refusal that a spare try makes good is no drop
  double squared_log_partitions_ = 0;
};

// The experts that a token set out to use, and how many of those it went without. Under expert choice a token
// wants any one expert.
struct Shortfall {
  size_t wanted;
  size_t dropped;
};
Shortfall shortfall(const RoutingRule& rule, std::span<const Bid> bids);

}  // namespace cobatch
