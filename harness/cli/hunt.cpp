#include "harness/checks/hunt/hunt.h"

#include <utility>

#include "engine/base/text.h"
#include "harness/checks/suite.h"
#include "harness/cli/commands.h"
#include "harness/cli/progress.h"
#include "harness/cli/reports.h"
#include "harness/record/fields.h"
#include "harness/report/console.h"
#include "harness/scenario/model_table.h"

namespace cobatch {
namespace {

struct HuntArguments {
  std::string scenario;
  std::optional<std::string> engine;
  std::string out;
  std::string json;
  HuntOptions options;
  MachineArguments machine;
};

std::string describe_hunt(const EngineSpec& engine, const Hunt& found) {
  std::string out = hanging(
      "", fmt::format("{}: {} in {}, with {} and {}", engine.name,
                      found.failure ? "a difference" : "no difference", counted(found.schedules, "schedule"),
                      counted(found.comparisons, "request comparison"), counted(found.tokens, "token")));
  if (found.failure)
    return out + fmt::format("Shrunk to {} and {}.\n\n", counted(found.failure->items.size(), "request"),
                             counted(found.failure->tokens(), "token"));
  for (const Note& note : found.covered) out += hanging(fmt::format("  {:<20}", note.topic), note.text);
  return found.doubt ? out + hanging(fmt::format("  {:<20}", "INCONCLUSIVE"), *found.doubt) : out;
}

Exit hunt_command(const HuntArguments& arguments) {
  if (arguments.options.tokens && arguments.options.seconds)
    throw InputError("--tokens and --seconds each set the budget; give only one");
  if (std::filesystem::is_directory(arguments.scenario))
    throw InputError("{}: hunt takes one scenario file, not a folder", arguments.scenario);
  const Suite suite = select_suite({{arguments.scenario}, {}, {}, arguments.engine, {}});
  const Job& job = suite.jobs.front();
  const Output out(arguments.out);
  const Output json(arguments.json);
  check_distinct({arguments.scenario}, {arguments.out, arguments.json});
  choose_machine(arguments.machine);

  Progress progress;
  const CheckOptions check = check_options(arguments.machine, progress);
  Json results = Json::array();
  Exit status = Exit::kAsExpected;
  for (const Job::Row& row : job.rows) {
    const Hunt found = hunt(*job.scenario, *row.engine, check, arguments.options);
    progress.clear();
    print_guarded(describe_hunt(*row.engine, found));
    Result result = blank_result(*job.scenario, *row.engine);
    result.verdict = found.doubt ? Verdict::kInconclusive : Verdict::kInvariant;
    result.passed = !found.doubt;
    if (found.failure) {
      // The verdict and cause come from the written file itself, so they are what a replay gives.
      const std::string text = write_scenario(
          *found.failure, *row.engine, model_table(*row.engine->model, job.scenario->path, arguments.out));
      out.write(text);
      const Scenario written = parse_scenario(text, arguments.out);
      result = ScenarioCheck(written, check).run(written.engines.front());
      if (result.passed)
        result.failures.emplace_back("the difference did not come back, so identical runs disagree");
      if (std::exchange(result.passed, false)) result.verdict = Verdict::kNondeterministic;
      progress.clear();
      Reports::print({&result, 1});
    }
    results.push_back(encode(result));
    results.back()["hunt"] = {{"seed", arguments.options.seed},
                              {"schedules", found.schedules},
                              {"comparisons", found.comparisons},
                              {"tokens", found.tokens},
                              {"covered", encode(found.covered)}};
    if (!result.passed) status = Exit::kCheckFailed;
    if (found.failure) break;
  }
  json.write(print_json({{"format", kRecordFormat}, {"numerics", kNumericsVersion}, {"results", results}}));
  return status;
}

}  // namespace

void add_hunt(CommandLine& line) {
  Command command = line.add("hunt", "Search schedules, and write the smallest failing one as a scenario",
                             "  cobatch hunt my.toml --out found.toml\n"
                             "  cobatch hunt my.toml --engine mine --seconds 600 --seed 7 --out found.toml");
  HuntArguments& arguments = command.runs(hunt_command);
  command.text("SCENARIO", "", arguments.scenario, "Gives the model and the engines").required();
  command.text("--out", "FILE", arguments.out, "Where a failure is written").required();
  command.text("--engine", "NAME", arguments.engine, "Only this engine");
  command.number<uint64_t>("--seed", arguments.options.seed, 0, UINT64_MAX, "Of the search (default 0)");
  command.count("--tokens", arguments.options.tokens, SIZE_MAX,
                "The budget, in tokens of schedules (default: by the model's size)");
  command.number("--seconds", arguments.options.seconds, 0.001, 1e7, "The budget, in time");
  command.flag("--small", arguments.options.small, "Only short requests, for the most comparisons");
  add_json_option(command, arguments.json);
  add_machine_options(command, arguments.machine);
}

}  // namespace cobatch
