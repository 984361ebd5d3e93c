#pragma once

#include <memory>

#include "engine/base/team.h"
#include "engine/kernels/cpu/isa.h"
#include "engine/model/footprint.h"
#include "engine/model/placed_model.h"

namespace cobatch {

// Where the engine runs, unless a case says otherwise.
struct Machine {
  size_t threads = default_threads();
  Isa isa = available_isas().back();
  Placement placement{};
};

inline std::shared_ptr<const Model> load_model(const ModelSource& source, const Machine& machine) {
  return std::make_shared<const Model>(load_placed(source, machine.placement, Team(machine.threads)));
}

}  // namespace cobatch
