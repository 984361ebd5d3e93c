#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/record/record.h"
#include "harness/scenario/scenario.h"
#include "harness/targets/engine_target.h"
#include "harness/targets/outside_target.h"

namespace cobatch {

struct CheckOptions {
  std::optional<size_t> threads;  // for each op. Without it, small models run a case per core instead
  std::optional<Isa> isa;
  Placement placement{};
  std::optional<size_t> jobs;         // cases at once, each on one thread
  std::vector<std::string> required;  // beside the scenario's own
  std::optional<size_t> only_case;    // from 1
  Replacements replacements;
  OutsideOptions outside;
  std::function<void(std::string_view what, size_t done, size_t total)> progress = [](std::string_view,
                                                                                      size_t, size_t) {};
};

// Runs every case of a scenario on its engines, one at a time.
class ScenarioCheck {
 public:
  ScenarioCheck(Scenario scenario, CheckOptions options);

  Result run(const EngineSpec& engine);

  // How this engine's cases are run: on which target, and how many at once.
  struct Bench {
    std::shared_ptr<const Target> target;
    size_t jobs;
    double parameters;
  };
  Bench prepare(const EngineSpec& engine);

 private:
  void load(const EngineSpec& engine);
  std::shared_ptr<const OutsideTarget> open_outside(const EngineSpec& engine, bool has_text) const;
  Result run_outside(const EngineSpec& engine);
  Result run_cases(const EngineSpec& engine, const Bench& bench);
  void tokenize(FunctionRef<std::vector<Token>(const std::string&)> encode);
  std::string replay_command(const EngineSpec& engine, size_t case_number) const;

  Scenario scenario_;  // its texts have the tokens of the engine at hand
  CheckOptions options_;
  Machine machine_;

  // Of the engine that ran last, since the next one usually has the same model.
  std::shared_ptr<const ModelSource> source_;
  std::shared_ptr<const Model> model_;
  std::string model_hash_;
  Crowds crowds_;
};

// A result with only the names filled in.
Result blank_result(const Scenario& scenario, const EngineSpec& engine);

Result failed_result(const Scenario& scenario, const EngineSpec& engine, std::string error);

// Names an outside engine's model as it names it itself.
void name_model(const Target& target, Result& result);

// Completes the rows of one scenario's sweeps, which takes all of them.
void find_dropless_factors(std::span<Result> results);

}  // namespace cobatch
