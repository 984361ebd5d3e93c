#include "engine/base/text.h"
#include "harness/cli/commands.h"
#include "harness/cli/reports.h"
#include "harness/cli/suite_runner.h"
#include "harness/record/recorded.h"
#include "harness/report/console.h"

namespace cobatch {
namespace {

// So that a file from someone else can be looked over before it runs.
std::string describe_reach(const EngineSpec& engine) {
  if (engine.server) return ": contacts " + (engine.server->url.empty() ? "--server" : engine.server->url);
  if (!engine.plugin.empty()) return ": loads " + engine.plugin;
  if (!engine.program) return "";
  std::string text = ": runs";
  for (const std::string& word : engine.program->command) text += ' ' + shell_word(word);
  return text;
}

Exit list_command(const Selection& selection) {
  if (selection.paths.empty()) throw InputError("give a scenario file, or a folder of them");
  const Suite suite = select_suite(selection);
  for (const Job& job : suite.jobs) {
    const Scenario& scenario = *job.scenario;
    std::string facts = counted(Cases(scenario).size(), "case") + " each";
    if (std::filesystem::exists(Recorded::path_for(scenario.path))) facts += "; hashes recorded";
    if (!scenario.tags.empty()) facts += fmt::format("; tags: {}", fmt::join(scenario.tags, ", "));
    std::string out = fmt::format("{}\n{}{}", printable(scenario.path), hanging("  ", scenario.title),
                                  hanging("  ", facts));
    for (const Job::Row& row : job.rows)
      out += fmt::format("  - {}\n", printable(row.engine->name + describe_reach(*row.engine)));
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
