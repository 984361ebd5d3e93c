#pragma once

#include <map>
#include <memory>

#include "engine/model/model.h"

namespace cobatch {

// The routed experts that one process has in memory. They come and go one at a time, as copies are rechosen.
class ExpertStore {
 public:
  ExpertStore(ModelConfig config, std::shared_ptr<const WeightSource> weights);

  const ModelConfig& config() const { return config_; }
  double bytes() const;

  // Loads and drops experts until the layer has just these, ascending. Returns a stack of all experts, in
  // which only these may be used.
  const FeedForward& hold(size_t layer, std::vector<uint32_t> experts, Ops& ops);

 private:
  struct LayerStore {
    std::vector<uint32_t> held;
    std::map<uint32_t, FeedForward> experts;
    FeedForward stack;
  };

  ModelConfig config_;
  std::shared_ptr<const WeightSource> weights_;
  std::vector<LayerStore> layers_;
};

}  // namespace cobatch
