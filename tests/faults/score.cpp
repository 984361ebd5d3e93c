// Plants each fault, and prints as Markdown how a default hunt and other projects' recipes fare.
//   score SEED [ID...]     with IDs, only those faults and no recipes
#include <fmt/core.h>

#include "harness/report/columns.h"
#include "harness/report/escape.h"
#include "tests/faults/scoring.h"

int main(int argc, char** argv) try {
  using namespace cobatch;
  const uint64_t seed = std::stoull(argc > 1 ? argv[1] : "1");
  const std::vector<std::string> ids(argv + std::min(argc, 2), argv + argc);
  Table table{{{"Kind"},
               {"Fault"},
               {"T", true},
               {"hunt"},
               {"Schedules", true},
               {"Shrunk to requests, tokens", true},
               {"Names"}}};
  for (const char* name : kRecipeNames) table[0].push_back({name});
  std::vector<Fault> faults = all_faults();
  std::ranges::copy(harmless_controls(), std::back_inserter(faults));
  std::array<size_t, kRecipeNames.size() + 2> totals{};
  for (const Fault& fault : faults) {
    if (!ids.empty() &&
        std::ranges::none_of(ids, [&](const std::string& id) { return fault.id.starts_with(id); }))
      continue;
    const size_t threshold = draw_threshold(fault, seed);
    const HuntScore score = score_hunt(fault, threshold, {.seed = seed, .tokens = {}, .seconds = {}});
    const bool control = fault.culprits.empty();
    const auto outcome = [&](bool found) -> Cell {
      return {control ? (found ? "FALSE ALARM" : "quiet") : found ? "found" : "missed"};
    };
    const bool found = score.replay && !score.replay->findings.empty();
    std::vector<Cell> row{{fault.id},
                          {fault.what},
                          {fault.most > 1 ? std::to_string(threshold) : ""},
                          outcome(found),
                          {std::to_string(score.hunt.schedules)},
                          {""},
                          {""}};
    if (found) {
      row[5].text = fmt::format("{}, {}{}", score.hunt.failure->items.size(), score.hunt.failure->tokens(),
                                score.minimal ? "" : " NOT MINIMAL");
      row[6].text = fmt::format("{}{} ({})", score.named ? "" : "WRONG: ", score.replay->findings[0].point.op,
                                score.replay->causes.empty() ? "noise" : causes_text(*score.replay));
    }
    totals[0] += found ? 1 : 0;
    totals[1] += score.named ? 1 : 0;
    for (const bool noticed :
         ids.empty() ? score_recipes(fault, threshold, seed) : std::array<bool, kRecipeNames.size()>{}) {
      totals[row.size() - 5] += noticed ? 1 : 0;
      row.push_back(ids.empty() ? outcome(noticed) : Cell{""});
    }
    table.push_back(row);
    fmt::print(stderr, "{} ", fault.id);
  }
  table.push_back({{""}, {"Total"}, {""}, {std::to_string(totals[0])}, {""}, {""}});
  for (const size_t total : std::span(totals).subspan(1)) table.back().push_back({std::to_string(total)});
  fmt::print("{}", markdown_table(table));
} catch (const std::exception& error) {
  std::fprintf(stderr, "score: %s\n", error.what());
  return 2;
}
