#include "harness/checks/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/base/text.h"
#include "harness/checks/answer_text.h"
#include "harness/checks/expectations.h"
#include "harness/checks/tally.h"
#include "harness/scenario/server_suite.h"
#include "harness/targets/crowding.h"
#include "harness/targets/fingerprint.h"
#include "harness/targets/kernels/plugin_ops.h"
#include "harness/targets/program/program_target.h"
#include "harness/targets/server/server_target.h"

namespace cobatch {
namespace {

// The ops of a smaller model are too short to share among threads.
constexpr double kSmallModelParameters = 2e7;

// An outside engine does not say, so this stands in for its size.
constexpr double kAssumedParameters = 5e7;

// The members whose prompts were given as text.
std::vector<Member*> written_members(Scenario& scenario) {
  std::vector<Member*> members;
  const auto collect = [&](std::vector<Member>& list) {
    for (Member& member : list) {
      if (!member.text.empty()) members.push_back(&member);
    }
  };
  collect(scenario.probes);
  for (NamedBatch& batch : scenario.batches) collect(batch.members);
  return members;
}

std::string server_arguments(const OutsideOptions& options) {
  std::string arguments;
  const auto add = [&](std::string_view name, std::string_view value) {
    if (!value.empty())
      arguments += fmt::format(" --{}{}{}", name, value.starts_with('-') ? '=' : ' ', shell_word(value));
  };
  add("server", options.url.value_or(""));
  add("api", options.api ? name_of(*options.api) : "");
  add("served-model", options.model.value_or(""));
  add("metric", options.metric.value_or(""));
  add("api-key-env", options.key_variable);
  add("ca-file", options.ca_file);
  if (options.concurrency != OutsideOptions().concurrency)
    add("concurrency", std::to_string(options.concurrency));
  return arguments + (options.chat ? " --chat" : "") + (options.flush_cache ? " --flush-cache" : "");
}

}  // namespace

ScenarioCheck::ScenarioCheck(Scenario scenario, CheckOptions options)
    : scenario_(std::move(scenario)), options_(std::move(options)) {
  machine_.threads = options_.threads.value_or(machine_.threads);
  machine_.isa = options_.isa.value_or(machine_.isa);
}

void ScenarioCheck::tokenize(FunctionRef<std::vector<Token>(const std::string&)> encode) {
  for (Member* member : written_members(scenario_)) {
    member->request.prompt = encode(member->text);
    if (member->request.prompt.empty()) throw RunError("the prompt of '{}' gave no tokens", member->name);
  }
}

void ScenarioCheck::load(const EngineSpec& engine) {
  tokenize([&](const std::string& text) { return engine.tokenizer->encode(text); });
  const Placement placement{options_.placement.backend,
                            engine.settings.cpu_moe_layers.value_or(options_.placement.cpu_moe_layers)};
  const bool moved = std::exchange(machine_.placement, placement) != placement;
  if (engine.model == source_ && !moved) return;
  options_.progress("loading " + engine.model->name, 0, 0);
  model_.reset();
  source_.reset();
  ModelSource source = *engine.model;
  const auto fingerprint = std::make_shared<ModelFingerprint>(source.config, source.weights);
  source.weights = fingerprint;
  model_ = load_model(source, machine_);
  if (machine_.cluster != nullptr && source.config.has_experts())
    fingerprint->add_matrices(machine_.cluster->loaded().fingerprint);
  model_hash_ = fingerprint->hash().hex();
  crowds_ = Cases(scenario_).need_crowds() ? find_crowds(model_, scenario_, machine_) : Crowds{};
  source_ = engine.model;
}

std::shared_ptr<const OutsideTarget> ScenarioCheck::open_outside(const EngineSpec& engine,
                                                                 bool has_text) const {
  options_.progress((engine.server ? "reaching " : "starting ") + engine.name, 0, 0);
  if (engine.program) return start_program(*engine.program, options_.outside);
  return connect_to_server(*engine.server, options_.outside, has_text);
}

ScenarioCheck::Bench ScenarioCheck::prepare(const EngineSpec& engine) {
  if (!engine.model) return {open_outside(engine, false), 1, kAssumedParameters};
  load(engine);
  const double parameters = count_parameters(model_->config);
  const bool small = !options_.threads && parameters < kSmallModelParameters;
  Machine machine = machine_;
  if (small || options_.jobs > 1U) machine.threads = 1;
  Replacements replacements = options_.replacements;
  const bool on_gpu = machine.placement.backend != Backend::kCpu ||
                      std::ranges::count(scenario_.axes, AxisKind::kBackend, &Axis::kind) > 0;
  if (!engine.plugin.empty()) {
    if (on_gpu) throw RunError("a plugin replaces ops of the CPU backend only");
    replacements.kernels = kernel::plugin_kernels(engine.plugin);
    replacements.one_rank = true;
  }
  return {std::make_shared<EngineTarget>(model_, engine.settings, machine, replacements),
          options_.jobs.value_or(small && !on_gpu && machine.cluster == nullptr ? machine_.threads : 1),
          parameters};
}

Result ScenarioCheck::run(const EngineSpec& engine) {
  return engine.model ? run_cases(engine, prepare(engine)) : run_outside(engine);
}

Result ScenarioCheck::run_outside(const EngineSpec& engine) {
  const std::shared_ptr<const OutsideTarget> target =
      open_outside(engine, !written_members(scenario_).empty());
  tokenize([&](const std::string& text) { return target->tokenize(text); });
  return run_cases(engine, {target, 1, kAssumedParameters});
}

Result ScenarioCheck::run_cases(const EngineSpec& engine, const Bench& bench) {
  const Reach& reach = bench.target->reach();
  const Cases cases(scenario_, reach.fixed, engine.model ? SIZE_MAX : reach.max_positions);
  const bool varies_threads = std::ranges::count(scenario_.axes, AxisKind::kThreads, &Axis::kind) > 0 ||
                              std::ranges::any_of(scenario_.batches, [](const NamedBatch& batch) {
                                return batch.conditions.threads.has_value();
                              });
  Team jobs(varies_threads ? 1 : bench.jobs);
  Subject subject(bench.target, scenario_.probes);

  Result result = blank_result(scenario_, engine);
  result.model_hash = model_hash_;
  name_model(*bench.target, result);
  Tally tally(scenario_, subject, result);

  static const Crowds kNoCrowds;
  const size_t first = options_.only_case.value_or(1) - 1;
  const size_t total = options_.only_case ? 1 : cases.size();
  options_.progress(engine.name, 0, total);
  try {
    const bool comparable = tally.take_baselines();
    const size_t round = jobs.size() == 1 ? 1 : 64 * jobs.size();
    for (size_t done = 0; comparable && done < total; done += round) {
      std::vector<Case> batches(std::min(round, total - done));
      std::vector<Trial> trials(batches.size());
      jobs.run(batches.size(), [&](size_t i, size_t) {
        batches[i] = cases.make(first + done + i, engine.model ? crowds_ : kNoCrowds);
        trials[i] = try_case(subject, batches[i]);
      });
      for (size_t i = 0; i < batches.size(); ++i) tally.add(batches[i], trials[i]);
      options_.progress(engine.name, done + batches.size(), total);
    }
    tally.finish();
  } catch (const RunError& error) {
    if (engine.model) throw;
    tally.break_off(error.what());
  }

  for (Finding& finding : result.findings) finding.replay = replay_command(engine, finding.case_number);
  if (result.error) return result;
  if (engine.tokenizer) add_answer_texts(*engine.tokenizer, result);
  result.failures = unmet_expectations(engine.expect, result, tally.is_covered());
  if (!tally.is_sound()) result.failures.emplace_back("a probe's values are not finite");
  for (const auto& names : {scenario_.required, options_.required}) {
    if (!options_.only_case)
      std::ranges::copy(unmet_requirements(names, result), std::back_inserter(result.failures));
  }
  result.passed = result.failures.empty();
  return result;
}

Result blank_result(const Scenario& scenario, const EngineSpec& engine) {
  Result result;
  result.scenario = scenario.path;
  result.title = scenario.title;
  result.line = engine.line;
  result.engine = engine.name;
  result.target = engine.kind();
  if (engine.model) result.model = engine.model->name;
  result.seeded = engine.model && engine.model->seeded();
  result.expected = engine.expect.verdicts;
  result.scenario_hash = hash_bytes(std::as_bytes(std::span(engine.inputs))).hex();
  if (engine.sweep) result.sweep = {engine.sweep->name, engine.sweep->policy, engine.sweep->factor};
  return result;
}

Result failed_result(const Scenario& scenario, const EngineSpec& engine, std::string error) {
  Result result = blank_result(scenario, engine);
  result.error = std::move(error);
  return result;
}

void name_model(const Target& target, Result& result) {
  if (result.target == TargetKind::kEngine) return;
  result.model = target.reach().model;
  result.model_hash = hash_bytes(std::as_bytes(std::span(result.model))).hex();
}

void find_dropless_factors(std::span<Result> results) {
  for (Result& result : results) {
    for (const Result& other : results) {
      if (!result.sweep || !other.sweep || other.line != result.line ||
          other.sweep->policy != result.sweep->policy)
        continue;
      for (size_t kind = 0; kind < std::min(result.rates.size(), other.rates.size()); ++kind) {
        std::optional<double>& best = result.rates[kind].dropless_factor;
        if (other.rates[kind].dropped == 0 && (!best || other.sweep->factor < best))
          best = other.sweep->factor;
      }
    }
  }
}

std::string ScenarioCheck::replay_command(const EngineSpec& engine, size_t case_number) const {
  std::string command = "cobatch run";
  if (scenario_.path != kServerSuitePath) {
    command +=
        fmt::format(" {} --engine{}{}",
                    shell_word(scenario_.path.starts_with('-') ? "./" + scenario_.path : scenario_.path),
                    engine.name.starts_with('-') ? '=' : ' ', shell_word(engine.name));
  }
  if (engine.server) command += server_arguments(options_.outside);
  if (case_number > 0) command += fmt::format(" --case {}", case_number);
  if (options_.threads) command += fmt::format(" --threads {}", *options_.threads);
  if (options_.isa) command += fmt::format(" --isa {}", name_of(*options_.isa));
  const auto [backend, layers] = options_.placement;
  if (backend != Backend::kCpu) command += fmt::format(" --backend {}", name_of(backend));
  if (layers > 0)
    command += layers == Placement::kAllLayers ? " --cpu-moe" : fmt::format(" --n-cpu-moe {}", layers);
  return command;
}

}  // namespace cobatch
