#include "harness/cli/reports.h"

#include <algorithm>
#include <fstream>

#include "engine/base/text.h"
#include "harness/record/hash.h"
#include "harness/report/columns.h"
#include "harness/report/formats.h"
#include "harness/report/terminal.h"

namespace cobatch {
namespace {

bool on_github() { return environment("GITHUB_ACTIONS") == "true"; }

void add_step_summary(const Record& record) {
  constexpr size_t kMaxBytes = size_t{1} << 20;  // GitHub drops a larger one whole
  const std::string path(environment("GITHUB_STEP_SUMMARY"));
  if (path.empty()) return;
  const size_t used = std::filesystem::is_regular_file(path) ? std::filesystem::file_size(path) : 0;
  std::ofstream file(path, std::ios::app);
  if (!(file << render_step_summary(record, kMaxBytes - std::min(kMaxBytes, used)) << std::flush))
    throw RunError("{}: cannot write the step summary", path);
}

Exit status_of(const Record& record) {
  const auto failed_check = [](const Result& result) { return !result.passed && !result.error; };
  if (std::ranges::any_of(record.results, failed_check)) return Exit::kCheckFailed;
  if (record.partial || !std::ranges::all_of(record.results, &Result::passed)) return Exit::kCouldNotRun;
  return record.results.empty() ? Exit::kNothingRan : Exit::kAsExpected;
}

}  // namespace

void add_report_options(Command& command, ReportArguments& arguments) {
  add_json_option(command, arguments.json);
  command.text("--junit", "FILE", arguments.junit, "Write JUnit XML");
  command.text("--markdown", "FILE", arguments.markdown, "Write Markdown, as for a pull request");
  command.text("--csv", "FILE", arguments.csv, "Write a row for each engine");
  command.text("--html", "FILE", arguments.html, "Write one page with figures");
}

Reports::Reports(const ReportArguments& arguments, const std::vector<std::string>& inputs)
    : outputs_{{Output(arguments.json), to_json},
               {Output(arguments.junit), render_junit},
               {Output(arguments.markdown), render_markdown},
               {Output(arguments.csv), render_csv},
               {Output(arguments.html), render_html}} {
  check_distinct(inputs,
                 {arguments.json, arguments.junit, arguments.markdown, arguments.csv, arguments.html});
}

void print_guarded(const std::string& text) {
  if (!on_github()) {
    print_result(text);
    return;
  }
  const std::string token = hash_bytes(std::as_bytes(std::span(text))).hex();  // which the text cannot hold
  print_result(fmt::format("::stop-commands::{0}\n{1}::{0}::\n", token, text));
}

void Reports::print(std::span<const Result> scenario) {
  if (!scenario.empty()) print_guarded(render_terminal(scenario, Console::of(stdout)));
}

Exit Reports::finish(const Record& record) const {
  for (const auto& [output, render] : outputs_) {
    if (output.wanted()) output.write(render(record));
  }
  const Exit status = status_of(record);
  if (status == Exit::kNothingRan) {
    fmt::print(stderr, "cobatch: nothing ran: no scenario or engine was found or selected\n");
    return status;
  }
  print_guarded(Console::of(stdout).paint(printable(summary(record)),
                                          status == Exit::kAsExpected ? Ink::kGreen : Ink::kRed) +
                '\n');
  if (on_github()) print_result(render_annotations(record));
  add_step_summary(record);
  return status;
}

}  // namespace cobatch
