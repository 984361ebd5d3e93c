#pragma once

#include <memory>

#include "harness/targets/cluster.h"

namespace cobatch {

// Starts MPI, which ends with the World. Null in a build without MPI.
std::unique_ptr<World> open_mpi_world();

}  // namespace cobatch
