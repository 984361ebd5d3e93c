#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/routing/rule.h"

namespace cobatch {

// A real system's routing, as settings of the one procedure.
struct Policy {
  std::string_view name;
  size_t top_k = 0;  // 0 if the system has no usual k
  Formula formula = Formula::kNone;
  double factor = 0;    // 0 if the system has no default
  double fraction = 0;  // if set, Formula::kFraction applies until a factor is given
  size_t minimum = 0;
  size_t spare_tries = 0;
  bool experts_choose = false;
  Scope scope = Scope::kBatch;
  size_t group_size = 1;
  Layout layout = Layout::kSequenceMajor;
  Sweep sweep = Sweep::kChoiceMajor;
  Priority priority = Priority::kPosition;
  Padding padding = Padding::kCompete;
  bool normalises = false;    // by default, for k > 1
  Norm norm = Norm::kBefore;  // when it does so
};

std::span<const Policy> policies();
std::vector<std::string_view> policy_names();

// What a user sets on top of a policy, or of no policy.
struct RoutingOptions {
  const Policy* policy = nullptr;
  std::optional<size_t> top_k, groups, kept_groups, group_best, tries, minimum, slots, chunk, sequences, seed;
  std::optional<double> factor, fraction, scale, thinning;
  std::optional<Score> score;
  std::optional<Formula> formula;
  std::optional<Budget> budget{};
  std::optional<Scope> scope;
  std::optional<Layout> layout;
  std::optional<Sweep> sweep;
  std::optional<Priority> priority;
  std::optional<Norm> norm;
  std::optional<Padding> padding;
  std::optional<SecondExpert> second_expert;
  std::optional<double> bias_update, depth_share;
  std::optional<Design> design;
};

// Options win over the model's gate, and that over the policy: a model keeps its k and its choice of whether
// to normalise, so that a limit which is never reached changes no bit. Contradictions are an InputError.
RoutingRule make_rule(const RoutingOptions& options, size_t experts, const Gate* model_gate);

}  // namespace cobatch
