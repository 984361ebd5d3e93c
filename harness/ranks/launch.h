#pragma once

#include "engine/base/function_ref.h"

namespace cobatch {

// Under mpirun, rank 0 runs the program with a Cluster, and the others serve it. Otherwise it only runs the
// program. Returns the exit status. Only the executable links this, so that the libraries need no MPI.
int launch(FunctionRef<int()> program);

}  // namespace cobatch
