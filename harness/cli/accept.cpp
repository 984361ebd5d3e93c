#include <algorithm>

#include "engine/base/files.h"
#include "engine/base/text.h"
#include "harness/cli/commands.h"
#include "harness/cli/reports.h"
#include "harness/cli/suite_runner.h"
#include "harness/record/recorded.h"
#include "harness/report/console.h"

namespace cobatch {
namespace {

// Returns whether the file was written.
bool accept_results(const Scenario& scenario, Recorded recorded, std::span<const Result> results,
                    const std::string& hardware) {
  const std::filesystem::path path = Recorded::path_for(scenario.path);
  if (!std::ranges::all_of(results, &Result::passed)) {
    Reports::print(results);
    print_guarded(printable(path.string()) +
                  ": not written, since an engine did not give its expected verdict\n");
    return false;
  }
  const std::string before = recorded.text();
  for (const Result& result : results) recorded.accept(result, hardware);
  std::vector<std::string> engines;
  engines.reserve(scenario.engines.size());
  for (const EngineSpec& engine : scenario.engines) engines.push_back(engine.name);
  recorded.keep_only(engines);
  const bool changed = recorded.text() != before;
  if (changed) write_file(path, recorded.text());

  const auto unlabelled = hardware.empty() ? std::ranges::count(results, false, &Result::portable) : 0;
  print_guarded(fmt::format(
      "{}: {} {}{}\n", printable(path.string()), counted(results.size(), "engine"),
      changed ? "recorded" : "unchanged",
      unlabelled == 0
          ? ""
          : fmt::format("; for {} only the verdict, as their bits need --hardware LABEL", unlabelled)));
  return true;
}

int accept_command(const SuiteArguments& arguments) {
  if (arguments.selection.paths.empty()) throw InputError("give a scenario file, or a folder of them");
  SuiteRunner runner(arguments);
  const std::vector<Job>& jobs = runner.suite().jobs;
  std::vector<Recorded> recorded;
  for (const Job& job : jobs) {
    recorded.push_back(Recorded::read_beside(job.scenario->path).value_or(Recorded()));
    check_writable(Recorded::path_for(job.scenario->path));
  }
  choose_machine(arguments.machine);
  if (jobs.empty()) return static_cast<int>(Reports({}, {}).finish({}));

  Exit status = Exit::kAsExpected;
  for (size_t job = 0; job < jobs.size(); ++job) {
    const std::vector<Result> results = runner.run(jobs[job], [](Result&) { return true; });
    if (Supervisor::interruption() != 0) return status_after_signal(Supervisor::interruption());
    if (accept_results(*jobs[job].scenario, recorded[job], results, arguments.hardware) ||
        status == Exit::kCheckFailed)
      continue;
    const bool broke =
        std::ranges::any_of(results, [](const Result& result) { return result.error.has_value(); });
    status = broke ? Exit::kCouldNotRun : Exit::kCheckFailed;
  }
  return static_cast<int>(status);
}

}  // namespace

void add_accept(CommandLine& line) {
  Command command = line.add("accept", "Record verdicts and hashes beside the scenarios, for run to check",
                             "  cobatch accept scenarios\n"
                             "  cobatch accept my.toml --hardware h100");
  add_suite_options(command, command.runs(accept_command));
}

}  // namespace cobatch
