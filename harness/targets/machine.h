#pragma once

#include <memory>

#include "engine/base/team.h"
#include "engine/kernels/cpu/isa.h"
#include "engine/model/footprint.h"
#include "engine/model/placed_model.h"
#include "harness/targets/cluster.h"

namespace cobatch {

// Where the engine runs, unless a case says otherwise.
struct Machine {
  size_t threads = default_threads();
  Isa isa = available_isas().back();
  Placement placement{};
  Cluster* cluster = Cluster::current();
};

// Under mpirun, this also has the ranks load their experts, in place of those of the last model.
inline std::shared_ptr<const Model> load_model(const ModelSource& source, const Machine& machine) {
  const bool spread = machine.cluster != nullptr && source.config.has_experts();
  if (spread) machine.cluster->load(source);
  const Placement placement{machine.placement.backend,
                            spread ? Placement::kAllLayers : machine.placement.cpu_moe_layers};
  return std::make_shared<const Model>(load_placed(source, placement, Team(machine.threads), !spread));
}

}  // namespace cobatch
