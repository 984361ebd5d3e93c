// The cells and sentences that all reports share.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "harness/record/record.h"

namespace cobatch {

struct Column {
  std::string_view heading;
  bool numeric;
  std::string (*cell)(const Result&);
};

// The verdict table, from the engine's name to its hash.
std::span<const Column> result_columns();

// The results, cut where the scenario changes.
std::vector<std::span<const Result>> by_scenario(std::span<const Result> results);

std::string percent(double share);

// Such as "case 3: batch_size 2, position first".
std::string case_heading(const Finding& finding);

// Such as "5 passed, 0 failed".
std::string summary(const Record& record);

}  // namespace cobatch
