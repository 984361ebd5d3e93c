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
  size_t requests = 2000;         // the most that a server is sent, in search and shrinking together
  bool small = false;             // only short requests
};

struct Hunt {
  size_t schedules = 0;  // up to and including the one that failed
  size_t comparisons = 0;
  size_t tokens = 0;
  size_t requests = 0;  // sent to a server
  Result row;           // with its names, and an error if an outside engine failed midway
  std::vector<Note> covered;
  std::optional<std::string> doubt;  // why a clean hunt does not clear the engine
  std::optional<Workload> failure;   // shrunk
};

// The same seed tries the same schedules in the same order, however many run at once.
Hunt hunt(const Scenario& scenario, const EngineSpec& engine, const CheckOptions& check,
          const HuntOptions& options);

}  // namespace cobatch
