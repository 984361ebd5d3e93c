#include "engine/base/text.h"
#include "harness/cli/commands.h"
#include "harness/cli/reports.h"
#include "harness/cli/suite_runner.h"
#include "harness/record/recorded.h"
#include "harness/report/console.h"

namespace cobatch {
namespace {

Exit list_command(const Selection& selection) {
  const Suite suite = select_suite(selection);
  for (const Job& job : suite.jobs) {
    const Scenario& scenario = *job.scenario;
    std::string facts = counted(Cases(scenario).size(), "case") + " each";
    if (std::filesystem::exists(Recorded::path_for(scenario.path))) facts += "; hashes recorded";
    if (!scenario.tags.empty()) facts += fmt::format("; tags: {}", fmt::join(scenario.tags, ", "));
    std::string out = fmt::format("{}\n{}{}", printable(scenario.path), hanging("  ", scenario.title),
                                  hanging("  ", facts));
    for (const Job::Row& row : job.rows) out += fmt::format("  - {}\n", printable(row.engine->name));
    print_guarded(out);
  }
  return suite.jobs.empty() ? Exit::kNothingRan : Exit::kAsExpected;
}

}  // namespace

void add_list(CommandLine& line) {
  Command command = line.add("list", "Check scenarios and list what run would run",
                             "  cobatch list scenarios --tag routing");
  add_selection_options(command, command.runs(list_command));
}

}  // namespace cobatch
