#include "harness/checks/coverage.h"

#include <fmt/core.h>

#include <algorithm>

namespace cobatch {

Coverage::Coverage(const Scenario& scenario, const Target& target) : scenario_(scenario), target_(target) {
  for (const Axis& axis : scenario.axes) values_.emplace_back(axis.values.size());
}

void Coverage::add(const Case& batch, const Trial& trial) {
  const bool ran = !trial.skipped;
  const bool has_company = batch.members.size() > 1;
  varied_ = varied_ || (ran && (has_company || target_.departs(batch.conditions)));
  shared_ = shared_ || trial.company > 1;
  if (batch.by_hand() && has_company && trial.company == 1) unshared_batches_.push_back(batch.label);

  for (size_t axis = 0; axis < batch.at.size(); ++axis) {
    if (batch.at[axis] < 0) continue;
    const AxisKind kind = scenario_.axes[axis].kind;
    Evidence& evidence = values_[axis][batch.at[axis]];
    (ran ? evidence.tried : evidence.skipped) = true;
    if (!ran) continue;
    const size_t reached = kind == AxisKind::kThreads ? trial.threads : trial.company;
    size_t needed = has_company && (is_about_neighbours(kind) || kind == AxisKind::kProbe) ? 2 : 1;
    if (kind == AxisKind::kBatchSize) needed = batch.members.size();
    if (kind == AxisKind::kThreads) needed = batch.conditions.threads.value();
    evidence.best = std::max(evidence.best, reached);
    evidence.happened = evidence.happened || reached >= needed;
    evidence.departed = evidence.departed || target_.departs({.threads = {}, .isa = batch.conditions.isa});
  }
}

void Coverage::add_gaps(size_t index, std::vector<std::string>& gaps) const {
  const Axis& axis = scenario_.axes[index];
  const std::vector<Evidence>& values = values_[index];
  for (size_t value = 0; value < values.size(); ++value) {
    const Evidence& evidence = values[value];
    if (!evidence.tried || evidence.happened) continue;
    const std::string what = fmt::format("{} {} never happened", name_of(axis.kind), axis.values[value].text);
    if (axis.kind == AxisKind::kThreads) {
      gaps.push_back(
          fmt::format("{}: the most on one op was {}; is OMP_THREAD_LIMIT set?", what, evidence.best));
    } else if (evidence.best > 1) {
      gaps.push_back(fmt::format(
          "{}: the most requests in a step with the probe were {}; raise max_tokens or step_tokens", what,
          evidence.best));
    } else if (shared_ || axis.kind == AxisKind::kBatchSize) {
      gaps.push_back(fmt::format("{}: the probe shared no step with a neighbour", what));
    }
  }
  if (axis.kind == AxisKind::kIsa && std::ranges::any_of(values, &Evidence::skipped) &&
      std::ranges::none_of(values, &Evidence::departed)) {
    gaps.emplace_back("the instruction set never varied: this CPU can run none of the others");
  }
}

bool Coverage::covers(size_t axis) const {
  std::vector<std::string> gaps;
  add_gaps(axis, gaps);
  return gaps.empty() && std::ranges::any_of(values_[axis], &Evidence::happened);
}

std::vector<std::string> Coverage::gaps() const {
  std::vector<std::string> gaps;
  for (size_t axis = 0; axis < values_.size(); ++axis) add_gaps(axis, gaps);
  for (const std::string& name : unshared_batches_) {
    gaps.push_back(fmt::format("in '{}', a probe shared no step with another request", name));
  }
  if (!varied_ && gaps.empty()) gaps.emplace_back("nothing varied: every case was the probe alone");
  return gaps;
}

}  // namespace cobatch
