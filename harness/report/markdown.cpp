#include <fmt/core.h>

#include <algorithm>

#include "harness/report/columns.h"
#include "harness/report/escape.h"
#include "harness/report/formats.h"
#include "harness/report/terminal.h"

namespace cobatch {
namespace {

std::string markdown_heading(const Record& record) {
  return fmt::format("## cobatch: {}\n", markdown_text(summary(record)));
}

std::string markdown_section(std::span<const Result> results) {
  std::string out = fmt::format("\n### {}\n\nFrom {}\n", markdown_text(results[0].title),
                                markdown_text(results[0].scenario));
  for (const Table& table :
       {verdict_table(results), sweep_table(results), dropless_table(results), rank_table(results)}) {
    if (!table.empty()) out += '\n' + markdown_table(table);
  }
  for (const Result& result : results) {
    if (!merits_details(result, results)) continue;
    out += fmt::format("\n<details{}><summary><code>{}</code></summary>\n\n{}\n</details>\n",
                       result.passed ? "" : " open", xml_text(result.engine),
                       markdown_code_block(render_details(result, {})));
  }
  return out;
}

}  // namespace

std::string render_markdown(const Record& record) {
  std::string out = markdown_heading(record);
  for (const auto results : by_scenario(record.results)) out += markdown_section(results);
  return out;
}

std::string render_step_summary(const Record& record, size_t max_bytes) {
  constexpr std::string_view kCut = "\nThe rest does not fit in a step summary; see the log.\n";
  auto groups = by_scenario(record.results);
  std::ranges::stable_partition(groups,
                                [](auto results) { return !std::ranges::all_of(results, &Result::passed); });
  std::string out = markdown_heading(record);
  for (const auto results : groups) {
    const std::string section = markdown_section(results);
    if (out.size() + section.size() + kCut.size() > max_bytes) {
      out += kCut;
      break;
    }
    out += section;
  }
  return out.size() <= max_bytes ? out : "";
}

}  // namespace cobatch
