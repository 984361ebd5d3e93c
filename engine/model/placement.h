#pragma once

#include <cstdint>

#include "engine/kernels/backend.h"

namespace cobatch {

// Where a model's weights live, and so where its ops run.
struct Placement {
  static constexpr size_t kAllLayers = SIZE_MAX;

  Backend backend = Backend::kCpu;
  size_t cpu_moe_layers = 0;  // beside a GPU, the routed experts of this many first layers stay on the CPU

  bool operator==(const Placement& other) const {
    return backend == other.backend && (backend == Backend::kCpu || cpu_moe_layers == other.cpu_moe_layers);
  }
};

}  // namespace cobatch
