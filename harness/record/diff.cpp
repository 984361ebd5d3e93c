#include "harness/record/diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "harness/record/change.h"

namespace cobatch {
namespace {

using RowKey = std::pair<std::string, std::string>;

size_t shared_folder_length(const Record& record) {
  if (record.results.empty()) return 0;
  std::string_view shared = record.results[0].scenario;
  for (const Result& result : record.results)
    shared = shared.substr(0, std::ranges::mismatch(shared, result.scenario).in1 - shared.begin());
  return shared.rfind('/') + 1;
}

bool share_a_path(const Record& first, const Record& second) {
  return std::ranges::find_first_of(first.results, second.results, {}, &Result::scenario,
                                    &Result::scenario) != first.results.end();
}

std::vector<std::string> changes_between(const Result& before, int numerics_before, const Result& after,
                                         int numerics_after) {
  std::vector<std::string> changes;
  if (const auto change = describe_change(before.verdict, before.causes, after)) changes.push_back(*change);
  if (before.verdict == Verdict::kNondeterministic && after.verdict == before.verdict) return changes;
  if (const auto change = describe_change(bits_in(before, numerics_before), after, numerics_after))
    changes.push_back(*change);
  // On a server, timing decides which requests meet, and so the counts.
  if (changes.empty() && after.target != TargetKind::kServer &&
      (before.cases_differing != after.cases_differing || before.answers_changed != after.answers_changed)) {
    changes.push_back(fmt::format("{} of {} cases differed and {} changed the answer; now {} of {} and {}",
                                  before.cases_differing, before.cases_run, before.answers_changed,
                                  after.cases_differing, after.cases_run, after.answers_changed));
  }
  return changes;
}

}  // namespace

std::vector<RowDiff> diff_records(const Record& before, const Record& after) {
  const bool same_place = share_a_path(before, after);
  const size_t skip_before = same_place ? 0 : shared_folder_length(before);
  const size_t skip_after = same_place ? 0 : shared_folder_length(after);
  std::map<RowKey, const Result*> earlier;
  for (const Result& result : before.results)
    earlier[{result.scenario.substr(skip_before), result.engine}] = &result;

  std::vector<RowDiff> rows;
  for (const Result& result : after.results) {
    const auto found = earlier.extract({result.scenario.substr(skip_after), result.engine});
    if (found.empty()) {
      rows.push_back({result, {"only in the second run"}, !before.partial});
    } else if (const Result& old = *found.mapped(); old.error || result.error) {
      rows.push_back({result, {"could not run: " + (result.error ? *result.error : *old.error)}, false});
    } else {
      rows.push_back({result, changes_between(old, before.numerics, result, after.numerics)});
    }
  }
  for (const auto& [key, result] : earlier)
    rows.push_back({*result, {"only in the first run"}, !after.partial});
  return rows;
}

}  // namespace cobatch
