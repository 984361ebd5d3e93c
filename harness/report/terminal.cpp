#include "harness/report/terminal.h"

#include <fmt/core.h>

#include "harness/report/columns.h"

namespace cobatch {
namespace {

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
  std::string out = fmt::format("{}\n{}\n\n{}", console.paint(printable(first.title), Ink::kBold),
                                console.paint(printable(first.scenario), Ink::kDim),
                                render_table(verdict_table(results), console));
  for (const Table& table : {sweep_table(results), dropless_table(results)}) {
    if (!table.empty()) out += '\n' + render_table(table, console);
  }
  for (const Result& result : results) {
    if (!merits_details(result, results)) continue;
    out += fmt::format("\n{}\n{}", console.paint(printable(result.engine), Ink::kBold),
                       render_details(result, console));
  }
  return out + '\n';
}

}  // namespace cobatch
