#pragma once

#include "engine/numerics/random.h"
#include "harness/checks/hunt/terrain.h"

namespace cobatch {

// What the target allows.
struct Bounds {
  size_t vocab;
  size_t max_positions;
  std::vector<Isa> isas;
  bool expert_ranks = false;
  bool tensor_ranks = false;
};

// Workloads aimed at what the terrain still lacks, and random ones once it lacks nothing. `small` keeps to
// short requests, for the most comparisons per token.
std::vector<Workload> generate_round(const Terrain& terrain, const Bounds& bounds, Random random, bool small);

}  // namespace cobatch
