#include "engine/ranks/expert_store.h"

#include <algorithm>

#include "engine/kernels/host/panels.h"

namespace cobatch {
namespace {

Linear stack_of(const std::map<uint32_t, FeedForward>& held, Linear FeedForward::* product, size_t experts,
                Ops& ops) {
  std::vector<const PanelMatrix*> matrices(experts);
  std::vector<float> bias;
  for (const auto& [expert, weights] : held) {
    matrices[expert] = &PanelMatrix::of(*(weights.*product).weights);
    const std::span<const float> own = (weights.*product).bias;
    bias.resize(experts * own.size());
    std::ranges::copy(own, bias.data() + expert * own.size());
  }
  return {std::make_unique<PanelMatrix>(matrices), bias.empty() ? Resident() : Resident(bias, ops)};
}

}  // namespace

ExpertStore::ExpertStore(ModelConfig config, std::shared_ptr<const WeightSource> weights)
    : config_(std::move(config)), weights_(std::move(weights)), layers_(config_.layers.size()) {}

double ExpertStore::bytes() const {
  size_t bytes = 0;
  for (const LayerStore& layer : layers_) {
    for (const auto& [expert, weights] : layer.experts) {
      for (const Linear* product : {&weights.up, &weights.down})
        bytes +=
            PanelMatrix::of(*product->weights).bytes() + std::span<const float>(product->bias).size_bytes();
    }
  }
  return static_cast<double>(bytes);
}

const FeedForward& ExpertStore::hold(size_t layer, std::vector<uint32_t> experts, Ops& ops) {
  LayerStore& store = layers_.at(layer);
  if (config_.upcycled && !experts.empty()) experts = {0};
  if (experts == store.held) return store.stack;
  store.held.clear();
  store.stack = {};
  std::erase_if(store.experts,
                [&](const auto& entry) { return !std::ranges::binary_search(experts, entry.first); });
  for (const uint32_t expert : experts) {
    if (!store.experts.contains(expert))
      store.experts.emplace(expert, load_expert(config_, *weights_, ops, layer, expert));
  }
  const size_t count = config_.upcycled ? 1 : config_.experts;
  if (!experts.empty())
    store.stack = {stack_of(store.experts, &FeedForward::up, count, ops),
                   stack_of(store.experts, &FeedForward::down, count, ops)};
  store.held = std::move(experts);
  return store.stack;
}

}  // namespace cobatch
