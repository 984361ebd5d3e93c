#include "harness/report/kernel_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "engine/base/text.h"
#include "harness/report/escape.h"

namespace cobatch::kernel {
namespace {

struct Line {
  std::string topic;
  std::string text;
};

struct Section {
  std::string heading;
  std::vector<Line> lines;
  std::string replay{};
};

// The first few items of a list that commas divide.
std::string shortened(const std::string& list, size_t items) {
  size_t end = 0;
  for (size_t i = 0; i < items && end != std::string::npos; ++i) end = list.find(',', end + 1);
  return end == std::string::npos ? list : list.substr(0, end) + ", ...";
}

std::string identity(const Description& kernel) {
  return fmt::format("{}{} on {}", kernel.name, kernel.versions.empty() ? "" : " (" + kernel.versions + ")",
                     kernel.device);
}

Table table_of(const Record& record) {
  Table rows(1);
  for (const char* heading : {"op", "dtype", "shape", "verdict", "switches", "error"})
    rows[0].push_back({heading, false, Ink::kBold});
  if (record.against) rows[0].push_back({"bits", false, Ink::kBold});
  for (const Result& result : record.results) {
    const Ink ink = result.declined ? Ink::kYellow : result.findings.empty() ? Ink::kGreen : Ink::kRed;
    rows.push_back({{std::string(name_of(result.op))},
                    {std::string(name_of(result.dtype))},
                    {shape_text(result.shape)},
                    {std::string(result.declined ? "declined" : name_of(result.verdict)), false, ink},
                    {result.switches.empty() ? "-" : shortened(ranges_text(result.switches), 3)},
                    {result.error ? fmt::format("{:.2g}", *result.error) : "-"}});
    if (record.against)
      rows.back().push_back({!result.change ? "-" : result.change->same_bits ? "same" : "changed"});
  }
  return rows;
}

void add_finding(const Result& result, const Finding& finding, std::vector<Line>& lines) {
  lines.push_back({std::string(name_of(finding.check)),
                   fmt::format("At {}. {}", counted(finding.threshold, finding.unit), finding.text)});
  if (finding.orders.size() == 2) {
    lines.push_back({"  before", finding.orders[0]});
    lines.push_back({"  after", finding.orders[1]});
  }
  if (finding.check == Check::kExperts && result.expert_switches.size() > 1)
    lines.push_back({"  switches", shortened(ranges_text(result.expert_switches), 12)});
  if (finding.check != Check::kRows) return;
  if (result.switches.size() > 1)
    lines.push_back({"  switches", shortened(ranges_text(result.switches), 12)});
  constexpr size_t kMaxGroups = 6;
  std::string groups;
  for (size_t i = 0; i < std::min(result.agreeing.size(), kMaxGroups); ++i)
    groups += fmt::format(" [{}]", shortened(result.agreeing[i], 6));
  if (result.agreeing.size() > kMaxGroups)
    groups += " and " + counted(result.agreeing.size() - kMaxGroups, "more group");
  if (result.agreeing.size() > 1)
    lines.push_back({"  agreeing", "For the first row, the counts in each of" + groups});
}

void add_change(const Result& result, std::vector<Line>& lines) {
  const Change& change = *result.change;
  if (!change.same_bits) {
    const std::string size =
        change.changed == 0 ? "Too few values changed for a sample to measure it."
                            : fmt::format("{} of {} sampled values, by {} ULP at the median and {} at most.",
                                          change.changed, change.sampled, change.median_ulp, change.max_ulp);
    lines.push_back({"bits", fmt::format("Changed at {}. {}", shortened(change.where, 12), size)});
  }
  std::vector<std::string> ratios(change.speed_ratios.size());
  for (size_t i = 0; i < ratios.size(); ++i)
    ratios[i] = fmt::format("{:.2f}x at {}", change.speed_ratios[i], counted(result.timings[i].rows, "row"));
  lines.push_back({"speed", join_words(ratios)});
}

std::vector<Section> sections_of(const Record& record) {
  std::vector<Section> sections;
  for (const Result& result : record.results) {
    Section section{label(result), {}};
    for (const Finding& finding : result.findings) add_finding(result, finding, section.lines);
    if (!result.findings.empty()) section.replay = result.findings[0].replay;
    if (result.change) add_change(result, section.lines);
    if (!section.lines.empty()) sections.push_back(std::move(section));
  }

  Section coverage{"Coverage", {}};
  std::map<std::string, std::vector<std::string>> by_rows;
  std::map<std::string, std::set<Op>> by_checks;
  std::set<size_t> threads;
  size_t calls = 0;
  for (const Result& result : record.results) {
    if (result.swept == 0) continue;
    std::vector<size_t> rows(result.swept);
    std::iota(rows.begin(), rows.end(), 1);
    rows.insert(rows.end(), result.edges.begin(), result.edges.end());
    std::vector<std::string>& shapes = by_rows[ranges_text(rows)];
    const std::string shape = fmt::format("{} {}", name_of(result.op), shape_text(result.shape));
    if (std::ranges::count(shapes, shape) == 0) shapes.push_back(shape);
    std::string checks;
    for (const Check check : std::set(result.checks.begin(), result.checks.end()))
      checks += fmt::format("{}{}", checks.empty() ? "" : ", ", name_of(check));
    by_checks[checks].insert(result.op);
    threads.insert(result.threads.begin(), result.threads.end());
    calls += result.calls;
  }
  for (const auto& [rows, shapes] : by_rows)
    coverage.lines.push_back({"rows", fmt::format("{} for {}", rows, join_words(shapes))});
  for (const auto& [checks, ops] : by_checks) {
    std::vector<std::string> names;
    for (const Op op : ops) names.emplace_back(name_of(op));
    coverage.lines.push_back({"checks", checks + (by_checks.size() == 1 ? "" : " for " + join_words(names))});
  }
  if (calls == 0) return sections;
  const auto swept =
      std::ranges::find_if(record.results, [](const Result& result) { return !result.threads.empty(); });
  coverage.lines.push_back({"threads", threads.empty()
                                           ? "the kernel's own choice"
                                           : fmt::format("{}; the sweeps ran on {}", fmt::join(threads, ", "),
                                                         swept->threads[0])});
  coverage.lines.push_back({"calls", std::to_string(calls)});
  sections.push_back(std::move(coverage));
  return sections;
}

std::string conclusion(const Record& record) {
  std::string text = fmt::format("{}: {}", record.passed ? "passed" : "failed", name_of(record.verdict));
  const auto any = [&](Check check) {
    return std::ranges::any_of(record.results, [=](const Result& result) {
      return std::ranges::count(result.findings, check, &Finding::check) > 0;
    });
  };
  if (record.accurate) text += *record.accurate ? ", accurate" : ", not accurate";
  if (any(Check::kBounds)) text += ", writes out of bounds";
  if (any(Check::kCrash)) text += ", a call broke";
  if (record.same_bits) text += *record.same_bits ? ", same bits as the baseline" : ", bits changed";
  const auto declined = std::ranges::count(record.results, true, &Result::declined);
  return declined == 0 ? text : fmt::format("{}, {} declined", text, counted(declined, "shape"));
}

}  // namespace

std::string render_text(const Record& record, const Console& console) {
  std::string out = hanging("kernel   ", identity(record.kernel));
  if (record.against) out += hanging("against  ", identity(*record.against));
  out += '\n' + render_table(table_of(record), console);
  for (const Section& section : sections_of(record)) {
    out += '\n' + console.paint(section.heading, Ink::kBold) + '\n';
    for (const Line& line : section.lines) out += hanging(fmt::format("  {:<12}", line.topic), line.text);
    if (!section.replay.empty()) out += fmt::format("  {:<12}{}\n", "replay", printable(section.replay));
  }
  return out + '\n' + console.paint(conclusion(record), record.passed ? Ink::kGreen : Ink::kRed) + '\n';
}

std::string render_markdown(const Record& record) {
  std::string out = fmt::format("## Kernel check {}\n\n- Kernel: {}\n", conclusion(record),
                                markdown_text(identity(record.kernel)));
  if (record.against) out += fmt::format("- Against: {}\n", markdown_text(identity(*record.against)));
  out += fmt::format("- Checked by cobatch {}\n\n{}\n{}", record.cobatch,
                     markdown_code_block(printable(record.command) + '\n'), markdown_table(table_of(record)));
  out +=
      "\nA switch is a row count at which some row's bits change. An error of 1 is the most that rounding "
      "explains.\n";
  for (const Section& section : sections_of(record)) {
    out += fmt::format("\n### {}\n\n", section.heading);
    for (const Line& line : section.lines) {
      const size_t indent = line.topic.find_first_not_of(' ');
      out += fmt::format("{}- **{}**: {}\n", line.topic.substr(0, indent), line.topic.substr(indent),
                         markdown_text(line.text));
    }
    if (!section.replay.empty()) out += '\n' + markdown_code_block(printable(section.replay) + '\n');
  }
  return out;
}

}  // namespace cobatch::kernel
