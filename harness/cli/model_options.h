#pragma once

#include <string>
#include <vector>

#include "engine/model/source.h"
#include "engine/ranks/layout.h"
#include "harness/cli/command_line.h"

namespace cobatch {

// What [model] says in a scenario.
struct ModelArguments {
  std::string name;
  std::vector<std::string> settings;
  std::optional<size_t> layers;
  std::optional<size_t> upcycled_experts;
  std::optional<size_t> upcycled_top_k;
  bool full_size = false;

  ModelChanges changes() const;
};

struct RankArguments {
  std::optional<size_t> ranks;
  std::optional<ExpertPlacement> placement;
  size_t copies = 0;

  RankLayout layout(const ModelConfig& config) const;
};

void add_model_options(Command& command, ModelArguments& arguments);
void add_rank_options(Command& command, RankArguments& arguments);

}  // namespace cobatch
