#include "harness/checks/expectations.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "harness/scenario/cases.h"

namespace cobatch {
namespace {

// The batch size's own baseline is the probe alone: under the same conditions if there is such a case.
Verdict batch_size_verdict(std::span<const Axis> axes, size_t axis, std::span<const CaseRow> cases) {
  const auto is_alone = [&](const CaseRow& row) { return axes[axis].values[row.at[axis]].number == 1; };
  const auto conditions = [&](const CaseRow& row) {
    std::vector<int> key = row.at;
    for (size_t i = 0; i < key.size(); ++i)
      key[i] = i == axis || is_about_neighbours(axes[i].kind) ? -1 : key[i];
    return key;
  };
  std::map<std::vector<int>, size_t> alone;
  for (const CaseRow& row : cases) {
    if (row.at[axis] >= 0 && is_alone(row)) alone[conditions(row)] = row.result;
  }
  Verdict verdict = Verdict::kInconclusive;
  for (const CaseRow& row : cases) {
    if (row.skipped || row.at[axis] < 0 || is_alone(row)) continue;
    if (row.result != alone[conditions(row)]) return Verdict::kDependent;
    verdict = Verdict::kInvariant;
  }
  return verdict;
}

}  // namespace

Verdict axis_verdict(std::span<const Axis> axes, size_t axis, std::span<const CaseRow> cases) {
  if (axes[axis].kind == AxisKind::kBatchSize) return batch_size_verdict(axes, axis, cases);
  Verdict verdict = Verdict::kInconclusive;
  if (axes[axis].kind == AxisKind::kProbe || axes[axis].values.size() == 1) return verdict;
  std::map<std::vector<int>, size_t> results;  // by the values of the other axes
  for (const CaseRow& row : cases) {
    if (row.skipped || row.at[axis] < 0) continue;
    std::vector<int> others = row.at;
    others[axis] = -1;
    const auto [known, fresh] = results.try_emplace(std::move(others), row.result);
    if (known->second != row.result) return Verdict::kDependent;
    if (!fresh) verdict = Verdict::kInvariant;
  }
  return verdict;
}

std::vector<std::string> unmet_expectations(const Expectation& expect, const Result& result, bool covered) {
  std::vector<std::string> unmet;
  if (std::ranges::count(expect.verdicts, result.verdict) == 0) {
    std::string expected;
    for (const Verdict verdict : expect.verdicts)
      expected += fmt::format("{}{}", expected.empty() ? "" : " or ", name_of(verdict));
    unmet.push_back(fmt::format("expected {}, found {}", expected, name_of(result.verdict)));
  }
  for (const Cause cause : result.causes) {
    if (expect.causes.empty() || std::ranges::count(expect.causes, cause) > 0) continue;
    unmet.push_back(fmt::format("the cause '{}' was not expected", name_of(cause)));
  }
  const auto compare = [&](std::string_view what, Verdict expected, Verdict found) {
    if (expected != found)
      unmet.push_back(fmt::format("{}: expected {}, found {}", what, name_of(expected), name_of(found)));
  };
  for (const auto& [depth, expected] : expect.depths) {
    compare(name_of(depth), expected,
            result.depth >= depth              ? Verdict::kDependent
            : covered && depth >= result.sight ? Verdict::kInvariant
                                               : Verdict::kInconclusive);
  }
  for (const auto& [axis, expected] : expect.axes) {
    compare(name_of(axis), expected, std::ranges::find(result.axes, name_of(axis), &AxisRow::name)->verdict);
  }
  return unmet;
}

std::vector<std::string> unmet_requirements(std::span<const std::string> names, const Result& result) {
  std::vector<std::string> unmet;
  for (const std::string& name : names) {
    const auto axis = std::ranges::find(result.axes, name_of(axis_of_requirement(name)), &AxisRow::name);
    if (axis == result.axes.end()) continue;
    const auto ran = [&](const std::string& value) {
      return std::ranges::any_of(result.cases, [&](const CaseRow& row) {
        const int at = row.at[axis - result.axes.begin()];
        return !row.skipped && at >= 0 && fold_name(axis->values[at]) == fold_name(value);
      });
    };
    if (fold_name(name) == fold_name(axis->name) ? std::ranges::all_of(axis->values, ran) : ran(name))
      continue;
    unmet.push_back(fmt::format("'{}' is required, but was skipped", name));
  }
  return unmet;
}

}  // namespace cobatch
