#include "harness/report/columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "engine/model/footprint.h"
#include "harness/record/json.h"

namespace cobatch {
namespace {

// The first probes whose answers are worth reading, unless findings show them anyway.
std::vector<Note> spoken_answers(const Result& result) {
  constexpr size_t kShown = 3;
  std::vector<Note> notes;
  for (const ProbeRow& probe : result.probes) {
    if (!probe.text || result.seeded || result.answers_changed > 0 || notes.size() == kShown) continue;
    notes.push_back(
        {"answer", fmt::format("{}: {}", probe.name, compact_json(fmt::format("{:.400}", *probe.text)))});
  }
  return notes;
}

}  // namespace

Table verdict_table(std::span<const Result> results) {
  Table table{{{"engine"},
               {"verdict"},
               {"cause"},
               {"differ", true},
               {"answers", true},
               {"drops", true},
               {"hash"},
               {""}}};
  for (const Result& result : results) {
    table.push_back(
        {{result.engine},
         {verdict_text(result), false, result.verdict == Verdict::kInvariant ? Ink::kGreen : Ink::kYellow},
         {causes_text(result)},
         {fmt::format("{}/{}", result.cases_differing, result.cases_run), true},
         {std::to_string(result.distinct_answers), true},
         {result.load ? percent(result.load->drop_rate) : "-", true},
         {result.hash.substr(0, 8)},
         {result.passed ? "ok" : "FAIL", false, result.passed ? Ink::kGreen : Ink::kRed}});
  }
  return table;
}

Table sweep_table(std::span<const Result> results) {
  Table table{{{"engine"}, {"neighbours"}, {"answers changed", true}, {"dropped", true}}};
  for (const Result& result : results) {
    if (!result.sweep) continue;
    for (const Rate& rate : result.rates) {
      table.push_back({{result.engine},
                       {rate.neighbours},
                       {share(rate.answers_changed, rate.cases), true},
                       {share(rate.dropped, rate.wanted), true}});
    }
  }
  std::stable_sort(table.begin() + 1, table.end(),
                   [](const auto& a, const auto& b) { return a[1].text > b[1].text; });
  return table.size() > 1 ? table : Table();
}

Table rank_table(std::span<const Result> results) {
  Table table{{{"engine"}, {"ranks", true}, {"rows moved", true}, {"bytes", true}, {"busiest / mean", true}}};
  for (const Result& result : results) {
    for (const RankFigures& ranks : result.ranks) {
      const double slots = std::accumulate(ranks.load.begin(), ranks.load.end(), 0.0);
      const double busiest = slots > 0 ? static_cast<double>(std::ranges::max(ranks.load)) / slots : 0;
      table.push_back({{result.engine},
                       {std::to_string(ranks.count), true},
                       {std::to_string(ranks.rows_sent + ranks.rows_returned), true},
                       {bytes_text(static_cast<double>(ranks.bytes)), true},
                       {fmt::format("{:.2f}", busiest * static_cast<double>(ranks.count)), true}});
    }
  }
  return table.size() > 1 ? table : Table();
}

Table dropless_table(std::span<const Result> results) {
  Table table{{{"policy"}, {"neighbours"}, {"smallest factor with no drop", true}}};
  for (size_t i = 1; i < results.size(); ++i) {
    const auto continues = [&](size_t row) {
      return row > 0 && results[row].sweep && results[row].line == results[row - 1].line &&
             results[row - 1].sweep && results[row].sweep->policy == results[row - 1].sweep->policy;
    };
    if (!continues(i) || continues(i - 1)) continue;
    for (const Rate& rate : results[i].rates) {
      table.push_back(
          {{results[i].sweep->policy},
           {rate.neighbours},
           {rate.dropless_factor ? fmt::format("{}", *rate.dropless_factor) : "none of these", true}});
    }
  }
  return table.size() > 1 ? table : Table();
}

bool merits_details(const Result& result, std::span<const Result> results) {
  if (result.passed && result.remarks.empty() && result.findings.empty() && spoken_answers(result).empty())
    return false;
  if (!result.passed || !result.sweep) return true;
  return &result == &*std::ranges::find_if(results, [&](const Result& other) {
    return other.line == result.line && other.verdict == result.verdict;
  });
}

std::string failure_text(const Result& result) {
  return result.error.value_or(fmt::format("{}", fmt::join(result.failures, "; ")));
}

std::string verdict_text(const Result& result) {
  return result.error ? "could not run" : std::string(name_of(result.verdict));
}

std::string causes_text(const Result& result) {
  std::string text;
  for (const Cause cause : result.causes)
    text += fmt::format("{}{}", text.empty() ? "" : "+", name_of(cause));
  return text.empty() ? "-" : text;
}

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

std::string percent(double part) {
  if (part == 0) return "0%";
  return part < 0.0005 ? "<0.1%" : fmt::format("{:.1f}%", 100 * part);
}

std::string share(uint64_t part, uint64_t whole) {
  return fmt::format("{}/{} ({})", part, whole,
                     percent(whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole)));
}

std::string case_heading(const Finding& finding) {
  return finding.case_number == 0 ? finding.case_label
                                  : fmt::format("case {}: {}", finding.case_number, finding.case_label);
}

std::vector<Note> details(const Result& result) {
  std::vector<Note> notes;
  if (result.error) notes.push_back({"FAIL", *result.error});
  for (const std::string& failure : result.failures) notes.push_back({"FAIL", failure});
  for (const std::string& remark : result.remarks) notes.push_back({"note", remark});
  std::ranges::copy(spoken_answers(result), std::back_inserter(notes));
  for (const Finding& finding : result.findings) {
    notes.push_back({"in", case_heading(finding)});
    notes.insert(notes.end(), finding.notes.begin(), finding.notes.end());
    notes.push_back({"replay", finding.replay});
  }
  return notes;
}

std::string summary(const Record& record) {
  const auto passed = std::ranges::count(record.results, true, &Result::passed);
  return fmt::format("{} passed, {} failed{}", passed, std::ssize(record.results) - passed,
                     record.partial ? fmt::format("; PARTIAL: {}", fmt::join(record.gaps, "; ")) : "");
}

}  // namespace cobatch
