#pragma once

#include <functional>
#include <optional>

#include "harness/checks/check.h"
#include "harness/checks/suite.h"

namespace cobatch {

// Runs each scenario in a child process, so that a crash or a hang costs only its own rows. While a
// Supervisor exists, SIGINT and SIGTERM stop the work instead of the program. The parent must not have used
// OpenMP or CUDA, since neither survives a fork. Nor does MPI, so under mpirun the rows run in this
// process, and a signal or the time limit ends the whole job.
class Supervisor {
 public:
  explicit Supervisor(CheckOptions options);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  // Gives `take` each row's result in turn, until it returns false or a signal comes. A row that could not
  // run has an error.
  void run(const Job& job, std::optional<double> timeout, const std::function<bool(Result)>& take) const;

  // The signal that stopped the work, or 0.
  static int interruption();

 private:
  CheckOptions options_;
};

// As backend_obstacle, but asked in a child process, so that this one can still start workers.
std::optional<std::string> probe_backend(Backend backend);

}  // namespace cobatch
