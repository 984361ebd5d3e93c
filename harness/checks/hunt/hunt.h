#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/checks/check.h"
#include "harness/checks/hunt/workload.h"

namespace cobatch {

struct HuntOptions {
  uint64_t seed = 0;
  std::optional<size_t> tokens;   // the budget of work; the default shrinks as the model grows
  std::optional<double> seconds;  // in its place
  bool small = false;             // only short requests
};

struct Hunt {
  size_t schedules = 0;  // up to and including the one that failed
  size_t comparisons = 0;
  size_t tokens = 0;
  std::vector<Note> covered;
  std::optional<std::string> doubt;  // why a clean hunt does not clear the engine
  std::optional<Workload> failure;   // shrunk
};

// The same seed tries the same schedules in the same order, however many run at once.
Hunt hunt(const Scenario& scenario, const EngineSpec& engine, const CheckOptions& check,
          const HuntOptions& options);

}  // namespace cobatch
