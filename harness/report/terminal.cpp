#include "harness/report/terminal.h"

#include <fmt/core.h>

#include "harness/report/columns.h"

namespace cobatch {
namespace {

Ink ink_of(Verdict verdict) { return verdict == Verdict::kInvariant ? Ink::kGreen : Ink::kYellow; }

std::string verdict_table(std::span<const Result> results, const Console& console) {
  std::vector<std::vector<Cell>> rows(1);
  for (const Column& column : result_columns())
    rows[0].push_back({std::string(column.heading), column.numeric, Ink::kDim});
  for (const Result& result : results) {
    std::vector<Cell>& row = rows.emplace_back();
    for (const Column& column : result_columns()) {
      row.push_back({column.cell(result), column.numeric,
                     column.heading == "verdict" ? ink_of(result.verdict) : Ink::kPlain});
    }
    row.push_back({result.passed ? "ok" : "FAIL", false, result.passed ? Ink::kGreen : Ink::kRed});
  }
  return render_table(rows, console);
}

std::string topic(std::string_view name) { return fmt::format("  {:<9} ", printable(name)); }

}  // namespace

std::string render_details(const Result& result, const Console& console) {
  std::string out;
  for (const std::string& failure : result.failures)
    out += console.paint(hanging(topic("FAIL"), failure), Ink::kRed);
  for (const std::string& remark : result.remarks) out += hanging(topic("note"), remark);
  for (const Finding& finding : result.findings) {
    if (&finding != &result.findings.front()) out += '\n';
    out += hanging(topic("in"), case_heading(finding));
    for (const Note& note : finding.notes) out += hanging(topic(note.topic), note.text);
    out += topic("replay") + printable(finding.replay) + '\n';  // on one line, to be copied
  }
  return out;
}

std::string render_terminal(std::span<const Result> results, const Console& console) {
  const Result& first = results.front();
  std::string out =
      fmt::format("{}\n{}\n\n{}", console.paint(printable(first.title), Ink::kBold),
                  console.paint(printable(first.scenario), Ink::kDim), verdict_table(results, console));
  for (const Result& result : results) {
    const std::string details = render_details(result, console);
    if (!details.empty())
      out += fmt::format("\n{}\n{}", console.paint(printable(result.engine), Ink::kBold), details);
  }
  return out + '\n';
}

}  // namespace cobatch
