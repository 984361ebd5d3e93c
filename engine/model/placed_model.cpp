#include "engine/model/placed_model.h"

#include <list>
#include <mutex>

namespace cobatch {

struct Model::Copies {
  std::shared_ptr<const WeightSource> weights;
  Team team;
  Placement first;
  bool with_experts;
  std::mutex mutex{};
  std::list<std::pair<Placement, Model>> others{};
};

namespace {

Model load_at(const ModelConfig& config, const WeightSource& weights, Placement placement, Team team,
              bool with_experts) {
  const auto ops = make_ops(placement.backend, Isa::kScalar, KernelMode::kInvariant, team);
  return load_model(config, weights, *ops, placement.cpu_moe_layers, with_experts);
}

}  // namespace

Model load_placed(const ModelSource& source, Placement placement, Team team, bool with_experts) {
  Model model = load_at(source.config, *source.weights, placement, team, with_experts);
  model.copies = std::make_shared<Model::Copies>(source.weights, team, placement, with_experts);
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
  return copies.others
      .emplace_back(placement,
                    load_at(model.config, *copies.weights, placement, copies.team, copies.with_experts))
      .second;
}

}  // namespace cobatch
