#include "harness/checks/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/base/text.h"
#include "harness/checks/expectations.h"
#include "harness/checks/tally.h"
#include "harness/targets/crowding.h"
#include "harness/targets/fingerprint.h"
#include "harness/targets/kernels/plugin_ops.h"

namespace cobatch {
namespace {

// The ops of a smaller model are too short to share among threads.
constexpr double kSmallModelParameters = 2e7;

}  // namespace

ScenarioCheck::ScenarioCheck(const Scenario& scenario, CheckOptions options)
    : scenario_(scenario), options_(std::move(options)), cases_(scenario) {
  machine_.threads = options_.threads.value_or(machine_.threads);
  machine_.isa = options_.isa.value_or(machine_.isa);
}

void ScenarioCheck::load(const EngineSpec& engine) {
  const Placement placement{options_.placement.backend,
                            engine.settings.cpu_moe_layers.value_or(options_.placement.cpu_moe_layers)};
  const bool moved = std::exchange(machine_.placement, placement) != placement;
  if (engine.model == source_ && !moved) return;
  options_.progress("loading " + engine.model->name, 0, 0);
  model_.reset();
  ModelSource source = *engine.model;
  const auto fingerprint = std::make_shared<ModelFingerprint>(source.config, source.weights);
  source.weights = fingerprint;
  model_ = load_model(source, machine_);
  model_hash_ = fingerprint->hash().hex();
  crowds_ = cases_.need_crowds() ? find_crowds(model_, scenario_, machine_) : Crowds{};
  source_ = engine.model;
}

ScenarioCheck::Bench ScenarioCheck::prepare(const EngineSpec& engine) {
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
  }
  return {std::make_shared<EngineTarget>(model_, engine.settings, machine, replacements),
          options_.jobs.value_or(small && !on_gpu ? machine_.threads : 1), parameters};
}

Result ScenarioCheck::run(const EngineSpec& engine) {
  const Bench bench = prepare(engine);
  const bool varies_threads = std::ranges::count(scenario_.axes, AxisKind::kThreads, &Axis::kind) > 0 ||
                              std::ranges::any_of(scenario_.batches, [](const NamedBatch& batch) {
                                return batch.conditions.threads.has_value();
                              });
  Team jobs(varies_threads ? 1 : bench.jobs);
  Subject subject(bench.target, scenario_.probes);

  Result result = blank_result(scenario_, engine);
  result.model_hash = model_hash_;
  Tally tally(scenario_, subject, result);

  const size_t first = options_.only_case.value_or(1) - 1;
  const size_t total = options_.only_case ? 1 : cases_.size();
  options_.progress(engine.name, 0, total);
  const bool comparable = tally.take_baselines();
  const size_t round = jobs.size() == 1 ? 1 : 64 * jobs.size();
  for (size_t done = 0; comparable && done < total; done += round) {
    std::vector<Case> batches(std::min(round, total - done));
    std::vector<Trial> trials(batches.size());
    jobs.run(batches.size(), [&](size_t i, size_t) {
      batches[i] = cases_.make(first + done + i, crowds_);
      trials[i] = try_case(subject, batches[i]);
    });
    for (size_t i = 0; i < batches.size(); ++i) tally.add(batches[i], trials[i]);
    options_.progress(engine.name, done + batches.size(), total);
  }
  tally.finish();

  for (Finding& finding : result.findings) finding.replay = replay_command(engine, finding.case_number);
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
  result.model = engine.model->name;
  result.seeded = engine.model->seeded();
  result.expected = engine.expect.verdicts;
  result.scenario_hash = hash_bytes(std::as_bytes(std::span(engine.inputs))).hex();
  if (engine.sweep) result.sweep = {engine.sweep->name, engine.sweep->policy, engine.sweep->factor};
  return result;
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
  std::string command =
      fmt::format("cobatch run {} --engine{}{}",
                  shell_word(scenario_.path.starts_with('-') ? "./" + scenario_.path : scenario_.path),
                  engine.name.starts_with('-') ? '=' : ' ', shell_word(engine.name));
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
