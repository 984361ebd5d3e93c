#pragma once

#include "engine/ranks/order.h"

namespace cobatch {

// Takes a packed RankOrder to each rank, and brings back its packed RankReply.
class Transport {
 public:
  virtual ~Transport() = default;

  // `ops` serve the ranks of this process.
  virtual std::vector<RankMessage> exchange(Ops& ops, size_t layer, std::vector<RankMessage> orders) = 0;
};

// All ranks in this process, one after another, on the one copy of the weights.
class SimulatedTransport final : public Transport {
 public:
  explicit SimulatedTransport(const Model& model) : model_(model) {}

  std::vector<RankMessage> exchange(Ops& ops, size_t layer, std::vector<RankMessage> orders) override {
    for (RankMessage& message : orders)
      message =
          filler_.fill(ops, model_.config, model_.layers[layer].experts, RankOrder::unpack(message)).pack();
    return orders;
  }

 private:
  const Model& model_;
  OrderFiller filler_;
};

}  // namespace cobatch
