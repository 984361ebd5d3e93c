#include "harness/cli/commands.h"
#include "harness/cli/reports.h"
#include "harness/cli/suite_runner.h"
#include "harness/record/recorded.h"

namespace cobatch {
namespace {

struct RunArguments {
  SuiteArguments suite;
  ReportArguments reports;
  bool fail_fast = false;
  bool require_hashes = false;
  bool bisect = false;
};

void check_recorded(const std::optional<Recorded>& recorded, const RunArguments& arguments, Result& result) {
  if (result.error) return;
  if (recorded) {
    recorded->check(result, arguments.suite.hardware, !arguments.suite.only_case, arguments.require_hashes);
  } else if (arguments.require_hashes) {
    result.failures.push_back(fmt::format("there is no {}; 'cobatch accept' writes it",
                                          Recorded::path_for(result.scenario).string()));
    result.passed = false;
  }
}

int run_suite(const RunArguments& arguments) {
  SuiteRunner runner(arguments.suite);
  const std::vector<Job>& jobs = runner.suite().jobs;
  std::vector<std::optional<Recorded>> recorded;
  std::vector<std::string> inputs;
  size_t planned = 0;
  for (const Job& job : jobs) {
    recorded.push_back(Recorded::read_beside(job.scenario->path));
    inputs.insert(inputs.end(), {job.scenario->path, Recorded::path_for(job.scenario->path)});
    planned += job.rows.size();
  }
  const Reports reports(arguments.reports, inputs);

  Record record;
  record.isa = name_of(choose_machine(arguments.suite.machine).isa);
  record.suite = runner.suite().hash;
  record.shard = arguments.suite.selection.shard;
  bool going = true;
  for (size_t job = 0; job < jobs.size() && going && Supervisor::interruption() == 0; ++job) {
    std::vector<Result> results = runner.run(jobs[job], [&](Result& result) {
      check_recorded(recorded[job], arguments, result);
      going = result.passed || !arguments.fail_fast;
      return going;
    });
    Reports::print(results);
    std::ranges::move(results, std::back_inserter(record.results));
  }
  if (record.results.size() == planned) return static_cast<int>(reports.finish(record));
  record.mark_partial(fmt::format("{} after {} of {} rows", going ? "interrupted" : "stopped by a failure",
                                  record.results.size(), planned));
  const Exit status = reports.finish(record);
  return going ? status_after_signal(Supervisor::interruption()) : static_cast<int>(status);
}

int run_command(const RunArguments& arguments) {
  return for_bisect(arguments.bisect, [&] { return run_suite(arguments); });
}

}  // namespace

void add_run(CommandLine& line) {
  Command command = line.add("run", "Run scenario files and give a verdict for each engine",
                             "  cobatch run scenarios\n"
                             "  cobatch run scenarios --require-hashes --junit junit.xml --html report.html\n"
                             "  cobatch run my.toml --engine 'capacity 1.0' --case 3\n"
                             "  cobatch run --server http://127.0.0.1:8080 --api llama.cpp");
  RunArguments& arguments = command.runs(run_command);
  add_suite_options(command, arguments.suite);
  command.count("--case", arguments.suite.only_case, SIZE_MAX, "Only this case");
  command.flag("--fail-fast", arguments.fail_fast, "Stop at the first row that fails");
  command.flag("--require-hashes", arguments.require_hashes, "Fail where no hashes are recorded");
  command.flag("--bisect", arguments.bisect, "Exit with 125 where there is no verdict, for git bisect run");
  add_report_options(command, arguments.reports);
}

}  // namespace cobatch
