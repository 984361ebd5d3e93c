#include "harness/report/columns.h"

#include <fmt/core.h>

#include <algorithm>

namespace cobatch {
namespace {

std::string causes(const Result& result) {
  std::string text;
  for (const Cause cause : result.causes)
    text += fmt::format("{}{}", text.empty() ? "" : "+", name_of(cause));
  return text.empty() ? "-" : text;
}

constexpr Column kColumns[] = {
    {"engine", false, [](const Result& result) { return result.engine; }},
    {"verdict", false, [](const Result& result) { return std::string(name_of(result.verdict)); }},
    {"cause", false, causes},
    {"differ", true,
     [](const Result& result) { return fmt::format("{}/{}", result.cases_differing, result.cases_run); }},
    {"answers", true, [](const Result& result) { return std::to_string(result.distinct_answers); }},
    {"drops", true, [](const Result& result) { return result.load ? percent(result.load->drop_rate) : "-"; }},
    {"hash", false, [](const Result& result) { return result.hash.substr(0, 8); }},
};

}  // namespace

std::span<const Column> result_columns() { return kColumns; }

std::vector<std::span<const Result>> by_scenario(std::span<const Result> results) {
  std::vector<std::span<const Result>> groups;
  while (!results.empty()) {
    const auto end = std::ranges::find_if(
        results, [&](const Result& other) { return other.scenario != results[0].scenario; });
    groups.emplace_back(results.begin(), end);
    results = {end, results.end()};
  }
  return groups;
}

std::string percent(double share) {
  if (share == 0) return "0%";
  return share < 0.0005 ? "<0.1%" : fmt::format("{:.1f}%", 100 * share);
}

std::string case_heading(const Finding& finding) {
  return finding.case_number == 0 ? finding.case_label
                                  : fmt::format("case {}: {}", finding.case_number, finding.case_label);
}

std::string summary(const Record& record) {
  const auto passed = std::ranges::count(record.results, true, &Result::passed);
  return fmt::format("{} passed, {} failed", passed, std::ssize(record.results) - passed);
}

}  // namespace cobatch
