#include "harness/checks/coverage.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/base/text.h"

namespace cobatch {

namespace {

// What one axis sets of these conditions.
Conditions only(AxisKind kept, Conditions conditions) {
  for (size_t kind = 0; kind < enum_names(AxisKind{}).size(); ++kind) {
    if (static_cast<AxisKind>(kind) != kept) clear_axis(static_cast<AxisKind>(kind), conditions);
  }
  return conditions;
}

// The event that this case's setting of an axis is there to bring about, if it failed to.
std::optional<std::string_view> missing_event(AxisKind kind, const Case& batch, const Trial& trial,
                                              const Target& target) {
  const Conditions& conditions = batch.conditions;
  const auto scripted = [&](auto test) {
    return std::ranges::any_of(batch.members,
                               [&](const Member& member) { return test(member.request.script); });
  };
  const Events& seen = batch.by_hand() ? trial.events : trial.probe_events;
  const auto lack = [](bool lacking, std::string_view what) {
    return lacking ? std::optional(what) : std::nullopt;
  };
  const auto need = [&](bool wanted, Event event, const Events& events) {
    return lack(wanted && !events.has(event), name_of(event));
  };
  const RankChoice& layout = conditions.layout;
  constexpr std::string_view kSent = "a token sent to another rank";
  switch (kind) {
    case AxisKind::kCancel:
      return need(scripted([](const Script& script) { return script.cancel.has_value(); }), Event::kCancelled,
                  trial.events);
    case AxisKind::kPreempt:
      return need(scripted([](const Script& script) { return !script.preempt.empty(); }), Event::kPreempted,
                  seen);
    case AxisKind::kDraft:
      return need(scripted([](const Script& script) { return script.draft > 0; }), Event::kDraftAccepted,
                  seen);
    case AxisKind::kTeacherForced:
      return need(scripted([](const Script& script) { return script.teacher_forced; }), Event::kDraftAccepted,
                  seen);
    case AxisKind::kStepTokens:
      return need(target.departs({.step_tokens = conditions.step_tokens}), Event::kCut, seen);
    case AxisKind::kPrefixCache:
      return need(conditions.prefix_cache, Event::kCacheHit, seen);
    case AxisKind::kCache:
      return need(conditions.cache == CacheState::kFragmented, Event::kScattered, seen);
    case AxisKind::kPadTo:
      return need(conditions.padding && conditions.padding->pads(), Event::kPadded, seen);
    case AxisKind::kRanks:
      return lack(layout.ranks > 1U && trial.traffic.rows_sent == 0, kSent);
    case AxisKind::kPlacement:
      return lack(layout.placement && trial.traffic.rows_sent == 0, kSent);
    case AxisKind::kCopies:
      return lack(layout.copies > 0U && !trial.traffic.copied, "a token served by a copy");
    case AxisKind::kTensorRanks:
      return lack(layout.tensor_ranks > 1U && !trial.split, "a product wide enough to split");
    default:
      return std::nullopt;
  }
}

}  // namespace

Coverage::Coverage(const Scenario& scenario, const Target& target) : scenario_(scenario), target_(target) {
  for (const Axis& axis : scenario.axes) values_.emplace_back(axis.values.size());
}

void Coverage::add(const Case& batch, const Trial& trial) {
  const bool ran = !trial.skipped;
  const bool has_company = batch.batch_size > 1;
  const bool scripted = std::ranges::any_of(batch.members, [](const Member& member) {
    return member.request.script.needs_guesses() || !member.request.script.preempt.empty();
  });
  varied_ = varied_ || (ran && (has_company || scripted || target_.departs(batch.conditions)));
  shared_ = shared_ || trial.company > 1;
  blind_ += trial.blind ? 1 : 0;
  if (batch.by_hand() && ran) add_written(batch, trial);

  for (size_t axis = 0; axis < batch.at.size(); ++axis) {
    if (batch.at[axis] < 0) continue;
    const AxisKind kind = scenario_.axes[axis].kind;
    Evidence& evidence = values_[axis][batch.at[axis]];
    (ran ? evidence.tried : evidence.skipped) = true;
    if (!ran) continue;
    const size_t reached = kind == AxisKind::kThreads ? trial.threads : trial.company;
    size_t needed = has_company && (is_about_neighbours(kind) || kind == AxisKind::kProbe) ? 2 : 1;
    if (kind == AxisKind::kBatchSize) needed = batch.batch_size;
    if (kind == AxisKind::kThreads) needed = batch.conditions.threads.value();
    evidence.best = std::max(evidence.best, reached);
    evidence.missing = missing_event(kind, batch, trial, target_);
    evidence.happened = evidence.happened || (reached >= needed && !evidence.missing);
    evidence.departed = evidence.departed || target_.departs(only(kind, batch.conditions));
  }
}

void Coverage::add_written(const Case& batch, const Trial& trial) {
  const auto add = [&](std::string_view what) {
    written_gaps_.push_back(fmt::format("in '{}', {}", batch.label, what));
  };
  // Requests can also meet through the pages that one leaves to another.
  const bool met_in_cache =
      trial.probe_events.has(Event::kCacheHit) || batch.conditions.cache == CacheState::kPoisoned;
  if (batch.batch_size > 1 && trial.company == 1 && !met_in_cache)
    add(target_.reach().timed() ? "a probe was not seen running beside another request"
                                : "a probe shared no step with another request");
  if (batch.conditions.threads > trial.threads) add("fewer threads ran than were asked for");
  for (size_t kind = 0; kind < enum_names(AxisKind{}).size(); ++kind) {
    if (const auto event = missing_event(static_cast<AxisKind>(kind), batch, trial, target_))
      add(fmt::format("{} never happened", *event));
  }
}

void Coverage::add_gaps(size_t index, std::vector<std::string>& gaps) const {
  const Axis& axis = scenario_.axes[index];
  const std::vector<Evidence>& values = values_[index];
  for (size_t value = 0; value < values.size(); ++value) {
    const Evidence& evidence = values[value];
    if (!evidence.tried || evidence.happened) continue;
    const std::string what = fmt::format("{} {} never happened", name_of(axis.kind), axis.values[value].text);
    if (evidence.missing) {
      gaps.push_back(fmt::format("{}: no case had {}", what, *evidence.missing));
    } else if (axis.kind == AxisKind::kThreads) {
      gaps.push_back(
          fmt::format("{}: the most on one op was {}; is OMP_THREAD_LIMIT set?", what, evidence.best));
    } else if (target_.reach().timed()) {
      if (shared_ || axis.kind == AxisKind::kBatchSize)
        gaps.push_back(
            fmt::format("{}: the server never showed the probe running beside all its neighbours", what));
    } else if (evidence.best > 1) {
      gaps.push_back(fmt::format(
          "{}: the most requests in a step with the probe were {}; raise max_tokens or step_tokens", what,
          evidence.best));
    } else if (shared_ || axis.kind == AxisKind::kBatchSize) {
      gaps.push_back(fmt::format("{}: the probe shared no step with a neighbour", what));
    }
  }
  if (axis.kind < AxisKind::kIsa || target_.reach().fixed.contains(axis.kind) ||
      std::ranges::none_of(values, &Evidence::skipped) || std::ranges::any_of(values, &Evidence::departed))
    return;
  if (axis.kind == AxisKind::kIsa) {
    gaps.emplace_back("the instruction set never varied: this CPU can run none of the others");
  } else {
    gaps.push_back(axis.kind == AxisKind::kBackend
                       ? "the backend never varied: all cases on the other were skipped"
                       : fmt::format("'{}' never varied: its cases were skipped", name_of(axis.kind)));
  }
}

bool Coverage::covers(size_t axis) const {
  std::vector<std::string> gaps;
  add_gaps(axis, gaps);
  return gaps.empty() && blind_ == 0 && std::ranges::any_of(values_[axis], &Evidence::happened);
}

std::vector<std::string> Coverage::gaps() const {
  std::vector<std::string> gaps;
  for (size_t axis = 0; axis < values_.size(); ++axis) add_gaps(axis, gaps);
  gaps.insert(gaps.end(), written_gaps_.begin(), written_gaps_.end());
  if (blind_ > 0) {
    gaps.push_back(
        fmt::format("in {}, most tokens had no logprobs to compare, and equal tokens alone prove nothing",
                    counted(blind_, "case")));
  }
  if (!varied_ && gaps.empty()) gaps.emplace_back("nothing varied: every case was the probe alone");
  return gaps;
}

}  // namespace cobatch
