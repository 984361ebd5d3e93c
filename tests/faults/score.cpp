// Plants each fault, and prints as Markdown how a default hunt and other projects' recipes fare.
//   score SEED [ID...]     with IDs, only the faults that start with one, and no recipes
#include <fmt/core.h>

#include <algorithm>

#include "harness/report/columns.h"
#include "harness/report/escape.h"
#include "tests/faults/scoring.h"

namespace cobatch {
namespace {

Cell outcome(const Fault& fault, bool noticed) {
  if (fault.culprits.empty()) return {noticed ? "FALSE ALARM" : "quiet"};
  return {noticed ? "found" : "missed"};
}

std::vector<Cell> score_row(const Fault& fault, uint64_t seed, bool with_recipes) {
  const size_t threshold = draw_threshold(fault, seed);
  const HuntScore score = score_hunt(fault, threshold, {.seed = seed, .tokens = {}, .seconds = {}});
  const bool found = score.replay && !score.replay->findings.empty();
  std::vector<Cell> row{{fault.id},
                        {fault.what},
                        {fault.most > 1 ? std::to_string(threshold) : ""},
                        outcome(fault, found),
                        {std::to_string(score.hunt.schedules)},
                        {""},
                        {""}};
  if (found) {
    const Workload& shrunk = *score.hunt.failure;
    row[5].text =
        fmt::format("{}, {}{}", shrunk.items.size(), shrunk.tokens(), score.minimal ? "" : " NOT MINIMAL");
    row[6].text = fmt::format("{}{} ({})", score.named ? "" : "WRONG: ", score.replay->findings[0].point.op,
                              score.replay->causes.empty() ? "noise" : causes_text(*score.replay));
  }
  if (!with_recipes) return row;
  for (const bool noticed : score_recipes(fault, threshold, seed)) row.push_back(outcome(fault, noticed));
  return row;
}

void print_scores(uint64_t seed, const std::vector<std::string>& ids) {
  Table table{{{"Kind"},
               {"Fault"},
               {"T", true},
               {"hunt"},
               {"Schedules", true},
               {"Shrunk to requests, tokens", true},
               {"Names"}}};
  if (ids.empty()) {
    for (const char* name : kRecipeNames) table[0].push_back({name});
  }
  std::vector<Fault> faults = all_faults();
  std::ranges::copy(harmless_controls(), std::back_inserter(faults));
  for (const Fault& fault : faults) {
    if (!ids.empty() &&
        std::ranges::none_of(ids, [&](const std::string& id) { return fault.id.starts_with(id); }))
      continue;
    table.push_back(score_row(fault, seed, ids.empty()));
    fmt::print(stderr, "{} {}\n", fault.id, table.back()[3].text);
  }
  std::vector<Cell> totals;
  for (size_t column = 0; column < table[0].size(); ++column) {
    const auto found = std::ranges::count_if(
        table, [&](const std::vector<Cell>& row) { return row[column].text == "found"; });
    totals.push_back({column == 0 ? "Found" : found > 0 ? std::to_string(found) : ""});
  }
  table.push_back(totals);
  fmt::print("{}", markdown_table(table));
}

}  // namespace
}  // namespace cobatch

int main(int argc, char** argv) try {
  cobatch::print_scores(std::stoull(argc > 1 ? argv[1] : "1"), {argv + std::min(argc, 2), argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "score: %s\n", error.what());
  return 2;
}
