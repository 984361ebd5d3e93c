#include "harness/checks/tally.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/base/text.h"
#include "harness/checks/expectations.h"
#include "harness/checks/explain.h"
#include "harness/checks/outside.h"
#include "harness/targets/rank_figures.h"

namespace cobatch {
namespace {

Hash hash_tokens(std::span<const Token> tokens) { return hash_bytes(std::as_bytes(tokens)); }

template <class T>
void add_once(std::vector<T>& items, T item) {
  if (std::ranges::count(items, item) == 0) items.push_back(item);
}

}  // namespace

Tally::Tally(const Scenario& scenario, Subject& subject, Result& result)
    : scenario_(scenario),
      subject_(subject),
      result_(result),
      coverage_(scenario, subject.target()),
      answers_(scenario.probes.size()) {
  for (const Member& probe : scenario.probes) result.probes.push_back({probe.name, {}});
  for (const Axis& axis : scenario.axes) {
    AxisRow& row = result.axes.emplace_back();
    row.name = name_of(axis.kind);
    for (const AxisValue& value : axis.values) row.values.push_back(value.text);
  }
}

bool Tally::take_baselines() {
  const Target& target = subject_.target();
  std::vector<Trace> baselines;
  for (size_t probe = 0; probe < scenario_.probes.size(); ++probe) {
    const Case alone{0, "alone", {}, {scenario_.probes[probe]}, {}};
    if (find_obstacle(target, alone)) continue;  // and so are its cases
    const Trace& baseline = baselines.emplace_back(subject_.baseline(probe));
    result_.probes[probe].answer = baseline.answer;
    result_.probes[probe].ended =
        !baseline.text && baseline.answer.size() < alone.members[0].request.max_tokens;
    answers_[probe].insert(hash_tokens(baseline.answer));
    if (baseline.non_finite) {
      sound_ = false;
      result_.remarks.push_back(
          fmt::format("the model gives NaN or infinity at {}, and those never match",
                      describe(*baseline.non_finite, alone.members[0], target.points())));
      continue;
    }
    for (size_t repeat = 1; repeat < scenario_.repeats; ++repeat) {
      const Trace again = target.run(alone.members, {}).traces.front();
      answers_[probe].insert(hash_tokens(again.answer));
      const std::optional<Noise> noise = find_noise(baseline, again, target.points());
      if (!noise) continue;
      result_.depth = std::max(result_.depth, noise->difference.depth);
      if (!std::exchange(noisy_, true)) result_.findings.push_back(explain(*noise, alone, target));
    }
  }
  const Digest all = digest(baselines, target.points());
  result_.hash = all.everything.hex();
  result_.answer_hash = all.answer.hex();
  result_.ops = digest_ops(baselines, target.points());
  return sound_ && !noisy_;
}

void Tally::add(const Case& batch, const Trial& trial) {
  coverage_.add(batch, trial);
  CaseRow& row = result_.cases.emplace_back();
  row.number = batch.number;
  row.at = batch.at;
  if (batch.by_hand()) row.batch = batch.label;
  if (trial.skipped) {
    row.skipped = true;
    ++result_.cases_skipped;
    ++skips_[*trial.skipped];
    return;
  }
  ++result_.cases_run;
  load_.add(trial.load);
  if (trial.traffic.load.size() > 1) traffic_[trial.traffic.load.size()].add(trial.traffic);
  note_rate(batch, trial);
  for (const Trial::Answer& answer : trial.answers) answers_[answer.probe].insert(hash_tokens(answer.tokens));
  if (trial.depth == Depth::kNone) return;

  row.depth = trial.depth;
  row.result = results_.try_emplace(trial.result, results_.size() + 1).first->second;
  ++result_.cases_differing;
  result_.answers_changed += trial.depth == Depth::kTokens ? 1 : 0;
  result_.depth = std::max(result_.depth, trial.depth);
  if (trial.noise && !std::exchange(noisy_, true))
    result_.findings.push_back(explain(*trial.noise, batch, subject_.target()));
  note_blames(batch, trial, row);
}

void Tally::note_rate(const Case& batch, const Trial& trial) {
  const auto axis = std::ranges::find(scenario_.axes, AxisKind::kNeighbours, &Axis::kind);
  const int value = axis == scenario_.axes.end() ? -1 : batch.at[axis - scenario_.axes.begin()];
  const std::string kind = value >= 0 ? axis->values[value].text : batch.by_hand() ? "by hand" : "none";
  auto rate = std::ranges::find(result_.rates, kind, &Rate::neighbours);
  if (rate == result_.rates.end())
    rate = result_.rates.insert(rate, {.neighbours = kind, .dropless_factor = {}});
  ++rate->cases;
  rate->answers_changed += trial.depth == Depth::kTokens ? 1 : 0;
  rate->wanted += trial.load.wanted();
  rate->dropped += trial.load.dropped();
}

void Tally::note_blames(const Case& batch, const Trial& trial, CaseRow& row) {
  // Clearest is a difference with no other cause before or after it, then a deep one, then one in a small
  // batch.
  const auto clarity = [&](const Case& where, const Blame& blame) {
    return std::tuple(blame.subject == &subject_, blame.last, blame.difference.depth,
                      -std::ssize(where.members));
  };
  for (const Blame& blame : trial.blames) {
    add_once(row.causes, blame.cause);
    add_once(result_.causes, blame.cause);
    const auto known = exhibits_.find(blame.cause);
    if (known == exhibits_.end() ||
        clarity(batch, blame) > clarity(known->second.batch, known->second.blame)) {
      exhibits_.insert_or_assign(blame.cause, Exhibit{batch, blame});
    }
  }
}

void Tally::finish() {
  for (size_t probe = 0; probe < answers_.size(); ++probe) {
    result_.probes[probe].distinct_answers = answers_[probe].size();
    result_.distinct_answers = std::max(result_.distinct_answers, answers_[probe].size());
  }
  result_.portable = subject_.target().portable();
  result_.sight = subject_.target().sight();
  if (!load_.empty()) result_.load = load_.figures();
  for (const auto& [ranks, traffic] : traffic_) result_.ranks.push_back(rank_figures(traffic));
  for (const Cause cause : result_.causes) {
    const Exhibit& exhibit = exhibits_.at(cause);
    result_.findings.push_back(explain(exhibit.blame, exhibit.batch, scenario_.probes));
  }

  std::vector<std::string> gaps = coverage_.gaps();
  const std::optional<std::string> doubt = subject_.target().doubt(load_);
  if (doubt) gaps.push_back(*doubt);
  covered_ = gaps.empty();
  for (size_t axis = 0; axis < result_.axes.size(); ++axis) {
    const Verdict found = axis_verdict(scenario_.axes, axis, result_.cases);
    result_.axes[axis].verdict =
        noisy_ ? Verdict::kNondeterministic
        : found == Verdict::kInvariant &&
                (!coverage_.covers(axis) || (doubt && result_.target != TargetKind::kEngine))
            ? Verdict::kInconclusive
            : found;
  }

  if (noisy_) {
    result_.verdict = Verdict::kNondeterministic;
  } else if (result_.cases_differing > 0) {
    result_.verdict = Verdict::kDependent;
  } else if (sound_) {
    result_.remarks = gaps;
    result_.verdict = result_.remarks.empty() ? Verdict::kInvariant : Verdict::kInconclusive;
  }
  add_remarks();
}

void Tally::break_off(std::string error) {
  finish();
  if (result_.verdict == Verdict::kInvariant || result_.verdict == Verdict::kInconclusive) {
    result_.verdict = Verdict::kInconclusive;
    result_.remarks.clear();
  }
  for (AxisRow& axis : result_.axes) {
    if (axis.verdict == Verdict::kInvariant) axis.verdict = Verdict::kInconclusive;
  }
  result_.error = std::move(error);
}

void Tally::add_remarks() {
  const Target& target = subject_.target();
  if (result_.target != TargetKind::kEngine && result_.cases_differing + result_.findings.size() > 0) {
    if (!noisy_) std::ranges::copy(name_deciding_axes(result_), std::back_inserter(result_.remarks));
    if (const auto doubt = target.doubt(load_)) result_.remarks.push_back(*doubt);
  }
  std::ranges::copy(target.remarks(), std::back_inserter(result_.remarks));
  for (const Axis& axis : scenario_.axes) {
    if (target.reach().fixed.contains(axis.kind))
      result_.remarks.push_back(fmt::format("the axis '{}' is skipped: this {} cannot vary it",
                                            name_of(axis.kind), name_of(result_.target)));
  }
  for (const auto& [reason, count] : skips_)
    result_.remarks.push_back(fmt::format("{} skipped: {}", counted(count, "case"), reason));
}

}  // namespace cobatch
