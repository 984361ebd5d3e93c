#include "harness/cli/suite_runner.h"

#include <algorithm>

#include "harness/cli/outside.h"

namespace cobatch {
namespace {

Shard parse_shard(const std::string& text) {
  Shard shard{0, 0};
  const char* end = text.data() + text.size();
  const char* slash = std::from_chars(text.data(), end, shard.index).ptr;
  const bool whole = slash != end && *slash == '/' && std::from_chars(slash + 1, end, shard.count).ptr == end;
  if (!whole || shard.index < 1 || shard.index > shard.count || shard.count > kMaxShards) {
    throw InputError("--shard must be I/N with 1 <= I <= N <= {}, such as 2/4, not '{}'", kMaxShards, text);
  }
  return shard;
}

}  // namespace

void add_selection_options(Command& command, Selection& selection) {
  command.paths(selection.paths, "Scenario files, or folders of them");
  command.repeatable("--filter", "TEXT", selection.filters,
                     "Only rows whose path, title or engine holds this; * and ? are wildcards");
  command.repeatable("--tag", "TAG", selection.tags, "Only scenarios with this tag");
  command.text("--engine", "NAME", selection.engine, "Only this engine");
  command.option("--shard", "I/N", "Only the I-th of N parts, from 1",
                 [&](const std::string& text) { selection.shard = parse_shard(text); });
}

void add_suite_options(Command& command, SuiteArguments& arguments) {
  add_selection_options(command, arguments.selection);
  add_machine_options(command, arguments.machine);
  add_outside_options(command, arguments.outside);
  command.count("--jobs", arguments.jobs, kMaxThreads,
                "Cases at once, each on one thread (default: one per core for small models)");
  command.number("--timeout", arguments.timeout, 0.001, 1e7,
                 "Seconds for each scenario, in place of its own limit");
  command.repeatable("--require", "NAME", arguments.required,
                     "Fail if this axis or value, such as avx512, is skipped");
  command.text("--hardware", "LABEL", arguments.hardware,
               "Names this machine, for bits that are not portable");
}

SuiteRunner::SuiteRunner(const SuiteArguments& arguments)
    : arguments_(arguments),
      suite_(select_suite(arguments.selection, arguments.outside)),
      supervisor_(check_options()) {
  if (arguments.jobs > 1U && arguments.machine.threads > 1U)
    throw InputError("--jobs runs each case on one thread, so it cannot go with --threads");
  for (const Job& job : suite_.jobs) {
    if (!arguments.only_case || *arguments.only_case <= Cases(*job.scenario).size()) continue;
    throw InputError("{}: there is no case {}; the last is {}", job.scenario->path, *arguments.only_case,
                     Cases(*job.scenario).size());
  }
  for (const std::string& name : arguments.required) {
    const AxisKind axis = axis_of_requirement(name);
    if (!suite_.axes.contains(axis))
      throw InputError("--require {}: no selected scenario varies '{}'", name, name_of(axis));
  }
}

CheckOptions SuiteRunner::check_options() {
  CheckOptions options = cobatch::check_options(arguments_.machine, progress_);
  options.jobs = arguments_.jobs;
  options.required = arguments_.required;
  options.only_case = arguments_.only_case;
  options.outside = arguments_.outside;
  return options;
}

std::vector<Result> SuiteRunner::run(const Job& job, const std::function<bool(Result&)>& review) {
  std::vector<Result> results;
  progress_ = Progress();
  supervisor_.run(job, arguments_.timeout ? arguments_.timeout : job.scenario->timeout,
                  [&](Result result) { return review(results.emplace_back(std::move(result))); });
  progress_.clear();
  find_dropless_factors(results);
  return results;
}

}  // namespace cobatch
