#pragma once

#include <string>
#include <vector>

#include "harness/record/record.h"

namespace cobatch {

// One engine of one scenario, in two runs.
struct RowDiff {
  Result result;  // the later one, if there is one
  std::vector<std::string> changes;
  bool comparable = true;  // false if either could not run, or a partial run lacks it
};

// Rows are paired by engine and path, less the folders that all of a run's paths share.
std::vector<RowDiff> diff_records(const Record& before, const Record& after);

}  // namespace cobatch
