#pragma once

#include <memory>

#include "engine/base/team.h"
#include "engine/kernels/cpu/isa.h"
#include "engine/model/model.h"
#include "engine/model/source.h"

namespace cobatch {

// Where the engine runs, unless a case says otherwise.
struct Machine {
  size_t threads = default_threads();
  Isa isa = available_isas().back();
};

inline std::shared_ptr<const Model> load_model(const ModelSource& source, const Machine& machine) {
  const auto ops = make_cpu_ops(machine.isa, KernelMode::kInvariant, Team(machine.threads));
  return std::make_shared<const Model>(load_model(source.config, *source.weights, *ops));
}

}  // namespace cobatch
