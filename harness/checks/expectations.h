#pragma once

#include <span>
#include <string>
#include <vector>

#include "harness/record/record.h"
#include "harness/scenario/scenario.h"

namespace cobatch {

// Whether cases that differ in this axis alone differ in their bits. Inconclusive if there are no such cases.
Verdict axis_verdict(std::span<const Axis> axes, size_t axis, std::span<const CaseRow> cases);

// A sentence for each. `covered` says whether all variations happened, which a claim of invariance needs.
std::vector<std::string> unmet_expectations(const Expectation& expect, const Result& result, bool covered);
std::vector<std::string> unmet_requirements(std::span<const std::string> names, const Result& result);

}  // namespace cobatch
