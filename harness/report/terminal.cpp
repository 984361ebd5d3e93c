#include "harness/report/terminal.h"

#include <fmt/core.h>

#include <sstream>

#include "harness/report/columns.h"

namespace cobatch {
namespace {

// Where the table is too wide, names get lines of their own.
std::string fit_verdict_table(std::span<const Result> results, const Console& console) {
  Table table = verdict_table(results);
  if (table_width(table) <= Console::kWidth) return render_table(table, console);
  for (std::vector<Cell>& row : table) row[0].text.clear();
  std::istringstream lines(render_table(table, console));
  std::string line;
  std::getline(lines, line);
  std::string out = line + '\n';
  for (const Result& result : results) {
    std::getline(lines, line);
    out += hanging("", result.engine) + line + '\n';
  }
  return out;
}

std::string topic(std::string_view name) { return fmt::format("  {:<9} ", printable(name)); }

}  // namespace

std::string render_details(const Result& result, const Console& console) {
  std::string out;
  for (const Note& note : details(result)) {
    if (note.topic == "in" && !out.empty()) out += '\n';
    const bool whole = note.topic == "replay";  // to be copied
    out += console.paint(
        whole ? topic(note.topic) + printable(note.text) + '\n' : hanging(topic(note.topic), note.text),
        note.topic == "FAIL" ? Ink::kRed : Ink::kPlain);
  }
  return out;
}

std::string render_terminal(std::span<const Result> results, const Console& console) {
  const Result& first = results.front();
  std::string out =
      fmt::format("{}\n{}\n\n{}", console.paint(printable(first.title), Ink::kBold),
                  console.paint(printable(first.scenario), Ink::kDim), fit_verdict_table(results, console));
  for (const Table& table : {sweep_table(results), dropless_table(results), rank_table(results)}) {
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
