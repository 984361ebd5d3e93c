#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "harness/record/record.h"
#include "harness/scenario/scenario.h"

namespace cobatch {

struct Selection {
  std::vector<std::string> paths;    // files, or folders of .toml files
  std::vector<std::string> filters;  // any may match a row's path, title or engine; * and ? are wildcards
  std::vector<std::string> tags;     // any may match
  std::optional<std::string> engine;
  Shard shard;
  std::shared_ptr<const Scenario> built_in{};  // beside those of the paths
};

// The selected rows of one scenario.
struct Job {
  struct Row {
    const EngineSpec* engine;
    size_t index;  // in the whole suite
  };

  std::shared_ptr<const Scenario> scenario;
  std::vector<Row> rows;
};

struct Suite {
  std::vector<Job> jobs;       // this shard's
  std::set<AxisKind> axes;     // that any shard varies
  std::set<std::string> urls;  // of any shard's servers, as their files give them
  std::string hash;            // of the selected rows of all shards
};

// Reads and checks every scenario, selected or not. Shards take [[engine]] tables in turn.
Suite select_suite(const Selection& selection);

}  // namespace cobatch
