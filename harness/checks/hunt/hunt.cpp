#include "harness/checks/hunt/hunt.h"

#include <algorithm>

#include "harness/checks/hunt/confine.h"
#include "harness/checks/hunt/generator.h"
#include "harness/checks/hunt/shrink.h"
#include "harness/targets/process/clock.h"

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

class Hunter {
 public:
  Hunter(const Scenario& scenario, const EngineSpec& engine, const CheckOptions& check,
         const HuntOptions& options)
      : engine_(engine),
        check_(check),
        options_(options),
        bench_(ScenarioCheck(scenario, check).prepare(engine)),
        target_(*bench_.target),
        budget_(
            options.tokens.value_or(target_.reach().timed() ? SIZE_MAX : default_budget(bench_.parameters))),
        bounds_{engine.model ? engine.model->config.vocab : std::min(scenario.vocab, target_.reach().vocab),
                engine.model ? engine.model->config.max_positions : target_.reach().max_positions,
                available_isas()},
        terrain_(std::clamp<size_t>(budget_ / 16, 1, kReach)) {
    result_.row = blank_result(scenario, engine);
    name_model(target_, result_.row);
    // Beside a GPU, ranks would need a second copy of the weights.
    const bool may_spread = engine.model && check.placement.backend == Backend::kCpu;
    bounds_.expert_ranks = may_spread && !target_.obstacle({.layout = {.ranks = 2}});
    bounds_.tensor_ranks = may_spread && !target_.obstacle({.layout = {.tensor_ranks = 2}});
  }

  Hunt run() {
    try {
      search();
      if (result_.failure) shrink_failure();
    } catch (const RunError& error) {
      if (engine_.model) throw;
      result_.row.error = error.what();
    }
    result_.covered = terrain_.describe(target_.reach());
    result_.requests = target_.requests_sent();
    result_.row.sight = target_.sight();
    if (!engine_.model) result_.row.remarks = target_.remarks();
    if (!result_.failure) result_.doubt = target_.doubt(load_);
    if (!result_.failure && !result_.doubt && !engine_.model && 4 * telling_ <= result_.schedules) {
      result_.doubt = fmt::format(
          "only {} of the schedules showed a request running in company, with logprobs to compare", telling_);
    }
    return std::move(result_);
  }

 private:
  // A request is sent in the batch, alone, and at most once more to warm a cache.
  bool affords(const Workload& workload) const {
    return !target_.reach().timed() ||
           target_.requests_sent() + 3 * workload.items.size() <= options_.requests;
  }

  void search() {
    const double start = steady_seconds();
    const auto elapsed = [&] { return steady_seconds() - start; };
    const auto has_budget = [&] {
      return options_.seconds ? elapsed() < *options_.seconds : result_.tokens < budget_;
    };
    for (uint64_t number = 0; !result_.failure && has_budget(); ++number) {
      show_progress(elapsed());
      std::vector<Workload> round =
          generate_round(terrain_, bounds_, Random(options_.seed).fork(number), options_.small);
      // The reference engine takes a round at once. Others are slow and may fail, so they get a workload at a
      // time.
      const std::vector<Outing> outings = engine_.model ? run_round(bench_, round) : std::vector<Outing>();
      for (size_t i = 0; i < round.size() && !result_.failure; ++i) {
        if (engine_.model) {
          add(round[i], outings[i]);
          continue;
        }
        confine(round[i], target_.reach(), bounds_.max_positions);
        if (!affords(round[i]) || !has_budget()) return;
        add(round[i], run_workload(bench_.target, round[i]));
      }
    }
  }

  void show_progress(double elapsed) const {
    if (options_.seconds) {
      check_.progress(engine_.name, static_cast<size_t>(elapsed), static_cast<size_t>(*options_.seconds));
    } else if (budget_ == SIZE_MAX) {
      check_.progress(engine_.name, target_.requests_sent(), options_.requests);
    } else {
      check_.progress(engine_.name, result_.tokens, budget_);
    }
  }

  void add(const Workload& workload, const Outing& outing) {
    ++result_.schedules;
    result_.comparisons += workload.items.size();
    result_.tokens += workload.tokens();
    telling_ += outing.telling ? 1 : 0;
    terrain_.add(workload, outing.run);
    load_.add(outing.run.load);
    if (outing.differs) result_.failure = workload;
  }

  void shrink_failure() {
    check_.progress("shrinking", 0, 0);
    const auto fails = [&](const Workload& workload) {
      return affords(workload) && run_workload(bench_.target, workload).differs;
    };
    result_.failure = shrink(*result_.failure, bounds_.max_positions, [&](const Workload& workload) {
      if (!target_.reach().timed()) return fails(workload);
      // Requests that are too brief to meet for sure, or that fail only now and then, would make a poor test.
      Workload confined = workload;
      confine(confined, target_.reach(), bounds_.max_positions);
      return confined == workload && fails(workload) && fails(workload) && fails(workload);
    });
  }

  const EngineSpec& engine_;
  const CheckOptions& check_;
  const HuntOptions& options_;
  ScenarioCheck::Bench bench_;
  const Target& target_;
  size_t budget_;  // in tokens
  Bounds bounds_;
  Terrain terrain_;
  Load load_;
  size_t telling_ = 0;
  Hunt result_;
};

}  // namespace

Hunt hunt(const Scenario& scenario, const EngineSpec& engine, const CheckOptions& check,
          const HuntOptions& options) {
  return Hunter(scenario, engine, check, options).run();
}

}  // namespace cobatch
