#include "harness/ranks/launch.h"

#include <cstdlib>

#include "engine/base/text.h"
#include "harness/cli/common.h"
#include "harness/ranks/mpi_world.h"

namespace cobatch {

int launch(FunctionRef<int()> program) {
  constexpr const char* kSize = "OMPI_COMM_WORLD_SIZE";
  if (environment(kSize).empty()) return program();
  setenv("NO_COLOR", "1", 1);  // mpirun gives each rank a terminal, even where its own output is a file
  if (environment(kSize) == "1") return program();
  try {
    const std::unique_ptr<World> world = open_mpi_world();
    if (!world && environment("OMPI_COMM_WORLD_RANK") != "0") return 0;
    if (!world)
      throw RunError(
          "this build has no MPI; install Open MPI's headers and build again, or set 'ranks' to simulate "
          "them");
    unsetenv(kSize);  // a program that this one starts is no rank
    if (world->rank() > 0) {
      serve_rank(*world);
      return 0;
    }
    const Cluster cluster(*world);
    return program();
  } catch (const std::exception& error) {
    return static_cast<int>(report_error(error));
  }
}

}  // namespace cobatch
