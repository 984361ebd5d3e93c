#include "engine/model/placed_model.h"

#include <list>
#include <mutex>

namespace cobatch {

struct Model::Copies {
  std::shared_ptr<const WeightSource> weights;
  Team team;
  Placement first;
  std::mutex mutex{};
  std::list<std::pair<Placement, Model>> others{};
};

namespace {

Model load_at(const ModelConfig& config, const WeightSource& weights, Placement placement, Team team) {
  const auto ops = make_ops(placement.backend, Isa::kScalar, KernelMode::kInvariant, team);
  return load_model(config, weights, *ops, placement.cpu_moe_layers);
}

}  // namespace

Model load_placed(const ModelSource& source, Placement placement, Team team) {
  Model model = load_at(source.config, *source.weights, placement, team);
  model.copies = std::make_shared<Model::Copies>(source.weights, team, placement);
  return model;
}

const Model& placed(const Model& model, Placement placement) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): any result lives as long as `model`
  if (!model.copies || model.copies->first == placement) return model;
  Model::Copies& copies = *model.copies;
  const std::scoped_lock lock(copies.mutex);
  for (const auto& [where, copy] : copies.others) {
    if (where == placement) return copy;
  }
  return copies.others.emplace_back(placement, load_at(model.config, *copies.weights, placement, copies.team))
      .second;
}

}  // namespace cobatch
