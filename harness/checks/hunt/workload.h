#pragma once

#include <string>
#include <vector>

#include "harness/checks/subject.h"

namespace cobatch {

// Requests with their scripts, and the conditions that they run under.
struct Workload {
  struct Item {
    Request request;
    bool watched = true;

    bool operator==(const Item&) const = default;
  };

  std::vector<Item> items;
  Conditions conditions;

  bool operator==(const Workload&) const = default;
  size_t tokens() const;
};

struct Outing {
  Run run;
  bool differs = false;
  bool telling = false;  // whether a watched request was seen in company, and more of it than its tokens
};

// Runs the workload, and each watched request alone.
Outing run_workload(const std::shared_ptr<const Target>& target, const Workload& workload);

// An ordinary scenario file with this one batch. `model` is the body of its [model] table, if it has one.
std::string write_scenario(const Workload& workload, const EngineSpec& engine, std::string_view model);

}  // namespace cobatch
