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

void add_model_options(Command& command, ModelArguments& arguments);
void add_rank_options(Command& command, RankChoice& choice);

}  // namespace cobatch
