#include "harness/checks/hunt/hunt.h"

#include "engine/base/text.h"
#include "harness/checks/suite.h"
#include "harness/cli/commands.h"
#include "harness/cli/outside.h"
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
  OutsideOptions outside;
};

std::string describe_hunt(const EngineSpec& engine, const Hunt& found) {
  std::string out = hanging(
      "", fmt::format("{}: {} in {}, with {} and {}", engine.name,
                      found.failure     ? "a difference"
                      : found.row.error ? "a failure"
                                        : "no difference",
                      counted(found.schedules, "schedule"), counted(found.comparisons, "request comparison"),
                      counted(found.tokens, "token")));
  if (engine.server) out += fmt::format("The server was sent {}.\n", counted(found.requests, "request"));
  if (found.row.error) return out + hanging("  could not go on: ", *found.row.error);
  if (found.failure)
    return out + fmt::format("Shrunk to {} and {}.\n\n", counted(found.failure->items.size(), "request"),
                             counted(found.failure->tokens(), "token"));
  for (const Note& note : found.covered) out += hanging(fmt::format("  {:<20}", note.topic), note.text);
  for (const std::string& remark : found.row.remarks) out += hanging(fmt::format("  {:<20}", "note"), remark);
  return found.doubt ? out + hanging(fmt::format("  {:<20}", "INCONCLUSIVE"), *found.doubt) : out;
}

// An outside engine that fails gets a row with the error, so that the rows before it are kept.
Hunt hunt_or_fail(const Scenario& scenario, const EngineSpec& engine, const CheckOptions& check,
                  const HuntOptions& options) {
  try {
    return hunt(scenario, engine, check, options);
  } catch (const RunError& error) {
    if (engine.model) throw;
    Hunt failed;
    failed.row = failed_result(scenario, engine, error.what());
    return failed;
  }
}

// The verdict and cause come from the written file itself, so they are what a replay gives.
Result replay_found(const std::string& text, const std::string& path, const CheckOptions& check) {
  const Scenario written = parse_scenario(text, path);
  const EngineSpec& engine = written.engines.front();
  Result result = ScenarioCheck(written, check).run(engine);
  const auto eludes = [&] { return engine.server && !result.error && result.findings.empty(); };
  constexpr int kReplays = 5;
  for (int replays = 1; replays < kReplays && eludes(); ++replays)
    result = ScenarioCheck(written, check).run(engine);
  if (eludes()) {
    result.failures = {
        "the difference did not come back, so it is rare noise, or needs a certain timing or history"};
    result.verdict = Verdict::kInconclusive;
  } else if (result.passed) {
    result.failures.emplace_back("the difference did not come back, so identical runs disagree");
    result.verdict = Verdict::kNondeterministic;
  }
  result.passed = false;
  return result;
}

Exit hunt_command(const HuntArguments& arguments) {
  if (arguments.options.tokens && arguments.options.seconds)
    throw InputError("--tokens and --seconds each set the budget; give only one");
  if (std::filesystem::is_directory(arguments.scenario))
    throw InputError("{}: hunt takes one scenario file, not a folder", arguments.scenario);
  Selection selection{{}, {}, {}, arguments.engine, {}};
  if (!arguments.scenario.empty()) selection.paths = {arguments.scenario};
  const Suite suite = select_suite(selection, arguments.outside);
  const Job& job = suite.jobs.front();
  const Output out(arguments.out);
  const Output json(arguments.json);
  check_distinct(selection.paths, {arguments.out, arguments.json});
  choose_machine(arguments.machine);

  Progress progress;
  CheckOptions check = check_options(arguments.machine, progress);
  check.outside = arguments.outside;
  Json results = Json::array();
  Exit status = Exit::kAsExpected;
  for (const Job::Row& row : job.rows) {
    const Hunt found = hunt_or_fail(*job.scenario, *row.engine, check, arguments.options);
    progress.clear();
    print_guarded(describe_hunt(*row.engine, found));
    Result result = found.row;
    result.passed = !found.doubt && !result.error;
    result.verdict = result.passed ? Verdict::kInvariant : Verdict::kInconclusive;
    std::string text;
    if (found.failure) {
      text = write_scenario(
          *found.failure, *row.engine,
          row.engine->model ? model_table(*row.engine->model, job.scenario->path, arguments.out) : "");
      out.write(text);
    }
    if (found.failure && !result.error) {
      result = replay_found(text, arguments.out, check);
      progress.clear();
      Reports::print({&result, 1});
    }
    results.push_back(encode(result));
    results.back()["hunt"] = {{"seed", arguments.options.seed},   {"schedules", found.schedules},
                              {"comparisons", found.comparisons}, {"tokens", found.tokens},
                              {"requests", found.requests},       {"covered", encode(found.covered)}};
    if (!result.passed && status != Exit::kCheckFailed)
      status = result.error ? Exit::kCouldNotRun : Exit::kCheckFailed;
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
  command.text("SCENARIO", "", arguments.scenario, "Gives the model and the engines; --server needs none");
  command.text("--out", "FILE", arguments.out, "Where a failure is written").required();
  command.text("--engine", "NAME", arguments.engine, "Only this engine");
  command.number<uint64_t>("--seed", arguments.options.seed, 0, UINT64_MAX, "Of the search (default 0)");
  command.count("--tokens", arguments.options.tokens, SIZE_MAX,
                "The budget, in tokens of schedules (default: by the model's size)");
  command.number("--seconds", arguments.options.seconds, 0.001, 1e7, "The budget, in time");
  command.count("--requests", arguments.options.requests, SIZE_MAX,
                "The most requests to send a server (default 2000)");
  command.flag("--small", arguments.options.small, "Only short requests, for the most comparisons");
  add_json_option(command, arguments.json);
  add_machine_options(command, arguments.machine);
  add_outside_options(command, arguments.outside);
}

}  // namespace cobatch
