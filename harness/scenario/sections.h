// The readers of a scenario's sections. Each turns checked values into the scenario, and checks what spans
// keys.
#pragma once

#include <set>

#include "engine/routing/policy.h"
#include "harness/scenario/scenario.h"
#include "harness/scenario/value.h"

namespace cobatch {

// In this order.
void expand_prompt_files(Value& root, const std::filesystem::path& folder);
void read_engines(const Value& root, Scenario& scenario);
void read_requests(const Value& root, Scenario& scenario);
void read_axes(const Value& root, Scenario& scenario);
void read_requirements(const Value& root, Scenario& scenario);

// Fills in the server or the program of an [[engine]], with its definition and inputs. False if it has
// neither.
bool read_outside_engine(const Value& table, const std::filesystem::path& folder, EngineSpec& engine);

RankChoice read_rank_choice(const Value& table);

// From a policy's name, or a table of capacity_type().
RoutingOptions read_routing_options(const Value& capacity);

// Refuses a name that is empty or already taken, in any letter case.
class UniqueNames {
 public:
  void add(const std::string& name, const Value& place);

 private:
  std::set<std::string> taken_;
};

}  // namespace cobatch
