#include "harness/record/diff.h"

#include "harness/cli/commands.h"
#include "harness/cli/reports.h"
#include "harness/report/console.h"

namespace cobatch {
namespace {

struct DiffArguments {
  std::string before;
  std::string after;
  std::string json;
  bool bisect = false;
};

Exit diff_runs(const DiffArguments& arguments) {
  const Record before = read_record(arguments.before);
  Record record = read_record(arguments.after);
  const Output json(arguments.json);
  check_distinct({arguments.before, arguments.after}, {arguments.json});
  std::vector<RowDiff> rows = diff_records(before, record);

  // In the record of a comparison, a row passes if it did not change.
  record.results.clear();
  size_t changed = 0;
  size_t incomparable = 0;
  std::string out;
  for (RowDiff& row : rows) {
    if (!row.changes.empty())
      out += fmt::format("{}: {}\n", printable(row.result.scenario), printable(row.result.engine));
    for (const std::string& change : row.changes) out += hanging("  ", change);
    changed += row.comparable && !row.changes.empty() ? 1 : 0;
    incomparable += row.comparable ? 0 : 1;
    row.result.passed = row.changes.empty();
    row.result.failures = row.changes;
    record.results.push_back(std::move(row.result));
  }
  if (before.partial) record.mark_partial("the first run is partial");
  out += fmt::format("{} unchanged, {} changed{}{}\n", rows.size() - changed - incomparable, changed,
                     incomparable > 0 ? fmt::format(", {} not comparable", incomparable) : "",
                     record.partial ? "; a run is PARTIAL" : "");
  print_guarded(out);
  if (json.wanted()) json.write(to_json(record));
  if (changed > 0) return Exit::kCheckFailed;
  return incomparable > 0 || record.partial ? Exit::kCouldNotRun
         : rows.empty()                     ? Exit::kNothingRan
                                            : Exit::kAsExpected;
}

int diff_command(const DiffArguments& arguments) {
  return for_bisect(arguments.bisect, [&] { return static_cast<int>(diff_runs(arguments)); });
}

}  // namespace

void add_diff(CommandLine& line) {
  Command command = line.add("diff", "Show what changed between two saved runs, down to the first op",
                             "  cobatch diff main.json branch.json\n"
                             "  cobatch diff --bisect good.json now.json");
  DiffArguments& arguments = command.runs(diff_command);
  command.text("A", "", arguments.before, "The earlier file from run --json").required();
  command.text("B", "", arguments.after, "The later one").required();
  command.flag("--bisect", arguments.bisect, "Exit with 125 where the runs cannot be compared");
  add_json_option(command, arguments.json);
}

}  // namespace cobatch
