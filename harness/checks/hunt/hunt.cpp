#include "harness/checks/hunt/hunt.h"

#include <algorithm>
#include <chrono>

#include "harness/checks/hunt/generator.h"
#include "harness/checks/hunt/shrink.h"

namespace cobatch {
namespace {

constexpr size_t kReach = 1100;  // just past 1,024, the largest threshold seen in real engines

// About 10 seconds on two cores for the tiny preset, and about as much arithmetic for larger models.
size_t default_budget(double parameters) {
  return static_cast<size_t>(std::clamp(1e12 / parameters, 4096.0, 7e5));
}

// Threads cannot divide an op while they are busy with a workload each.
std::vector<Outing> run_round(const ScenarioCheck::Bench& bench, std::span<const Workload> round) {
  std::vector<Outing> outings(round.size());
  for (const bool threaded : {false, true}) {
    Team(threaded ? 1 : bench.jobs).run(round.size(), [&](size_t item, size_t) {
      const size_t i = round.size() - 1 - item;  // the largest first, so that the threads end together
      if (round[i].conditions.threads.has_value() == threaded)
        outings[i] = run_workload(bench.target, round[i]);
    });
  }
  return outings;
}

}  // namespace

Hunt hunt(const Scenario& scenario, const EngineSpec& engine, const CheckOptions& check,
          const HuntOptions& options) {
  const ScenarioCheck::Bench bench = ScenarioCheck(scenario, check).prepare(engine);
  const size_t budget = options.tokens.value_or(default_budget(bench.parameters));
  const Bounds bounds{engine.model->config.vocab, engine.model->config.max_positions, available_isas()};
  Terrain terrain(std::clamp<size_t>(budget / 16, 1, kReach));
  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };

  Hunt result;
  Load load;
  for (uint64_t number = 0;
       !result.failure && (options.seconds ? elapsed() < *options.seconds : result.tokens < budget);
       ++number) {
    check.progress(engine.name, options.seconds ? static_cast<size_t>(elapsed()) : result.tokens,
                   options.seconds ? static_cast<size_t>(*options.seconds) : budget);
    const std::vector<Workload> round =
        generate_round(terrain, bounds, Random(options.seed).fork(number), options.small);
    const std::vector<Outing> outings = run_round(bench, round);
    for (size_t i = 0; i < round.size() && !result.failure; ++i) {
      ++result.schedules;
      result.comparisons += round[i].items.size();
      result.tokens += round[i].tokens();
      terrain.add(round[i], outings[i].run);
      load.add(outings[i].run.load);
      if (outings[i].differs) result.failure = round[i];
    }
  }
  result.covered = terrain.describe();
  if (result.failure) {
    check.progress("shrinking", 0, 0);
    result.failure = shrink(*result.failure, bounds.max_positions, [&](const Workload& workload) {
      return run_workload(bench.target, workload).differs;
    });
  } else {
    result.doubt = bench.target->doubt(load);
  }
  return result;
}

}  // namespace cobatch
