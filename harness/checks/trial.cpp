#include "harness/checks/trial.h"

#include <algorithm>

namespace cobatch {

std::optional<Noise> find_noise(const Trace& first, const Trace& second, std::span<const Point> points) {
  // A NaN never matches a baseline, but one that comes back at the same place is no noise.
  if (first.non_finite == second.non_finite &&
      digest({&first, 1}, points).everything == digest({&second, 1}, points).everything) {
    return std::nullopt;
  }
  const std::optional<Difference> difference = compare(first, second, points);
  if (!difference) return std::nullopt;
  return Noise{*difference, first.answer, second.answer};
}

Trial try_case(Subject& subject, const Case& batch) {
  const Target& target = subject.target();
  Trial trial;
  trial.skipped = target.obstacle(batch.conditions);
  if (trial.skipped) return trial;

  Run run = target.run(batch.members, batch.conditions);
  trial.threads = run.threads;
  trial.load = std::move(run.load);
  trial.company = std::ranges::min_element(run.traces, {}, &Trace::company)->company;
  for (const Trace& trace : run.traces)
    trial.answers.push_back({batch.members[trace.member].probe.value(), trace.answer});
  const std::vector<Difference> differences = subject.differences(batch.members, run);
  if (differences.empty()) return trial;

  const Difference& deepest = *std::ranges::max_element(differences, {}, &Difference::depth);
  trial.depth = deepest.depth;
  trial.result = digest(run.traces, target.points()).everything;
  const Run again = target.run(batch.members, batch.conditions);
  for (size_t i = 0; i < run.traces.size() && !trial.noise; ++i) {
    trial.noise = find_noise(run.traces[i], again.traces[i], target.points());
  }
  if (!trial.noise) trial.blames = subject.diagnose(batch, deepest);
  return trial;
}

}  // namespace cobatch
