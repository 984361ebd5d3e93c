#include "harness/cli/commands.h"
#include "harness/cli/reports.h"
#include "harness/report/columns.h"

namespace cobatch {
namespace {

struct MergeArguments {
  std::vector<std::string> paths;
  ReportArguments reports;
};

Exit report_command(const MergeArguments& arguments) {
  std::vector<Record> records;
  records.reserve(arguments.paths.size());
  for (const std::string& path : arguments.paths) records.push_back(read_record(path));
  const Reports reports(arguments.reports, arguments.paths);
  const Record record = merge(std::move(records));
  for (const auto results : by_scenario(record.results)) Reports::print(results);
  const Exit status = reports.finish(record);
  return record.partial ? Exit::kCheckFailed : status;
}

}  // namespace

void add_report(CommandLine& line) {
  Command command = line.add("report", "Merge saved runs or shards, and render them",
                             "  cobatch report run.json --html report.html\n"
                             "  cobatch report shard-*.json --junit junit.xml --json all.json");
  MergeArguments& arguments = command.runs(report_command);
  command.paths(arguments.paths, "Files from run --json");
  add_report_options(command, arguments.reports);
}

}  // namespace cobatch
