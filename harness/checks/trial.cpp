#include "harness/checks/trial.h"

#include <algorithm>

namespace cobatch {

std::optional<Noise> find_noise(const Trace& first, const Trace& second, std::span<const Point> points) {
  // Record by record, as even a NaN or a rejected draft must come back the same.
  const auto [one, other] = std::ranges::mismatch(first.visits, second.visits);
  if (one == first.visits.end() && other == second.visits.end() && first.answer == second.answer)
    return std::nullopt;
  Location location;
  if (one != first.visits.end() && other != second.visits.end()) {
    const size_t point = std::ranges::mismatch(one->hashes, other->hashes).in1 - one->hashes.begin();
    location = {one->position, std::min(point, points.size() - 1)};
  }
  const Depth depth = first.answer != second.answer ? Depth::kTokens
                      : digest({&first, 1}, points).answer != digest({&second, 1}, points).answer
                          ? Depth::kLogits
                          : Depth::kTensors;
  return Noise{{first.member, location, depth}, first.answer, second.answer};
}

Trial try_case(Subject& subject, const Case& batch) {
  const Target& target = subject.target();
  Trial trial;
  trial.skipped = target.obstacle(batch.conditions);
  if (trial.skipped) return trial;

  Run run = subject.run(batch);
  trial.events = run.events;
  trial.threads = run.threads;
  trial.load = std::move(run.load);
  trial.company = std::ranges::min_element(run.traces, {}, &Trace::company)->company;
  for (const Trace& trace : run.traces) {
    trial.probe_events.add(trace.events);
    if (!trace.events.has(Event::kCancelled))
      trial.answers.push_back({batch.members[trace.member].probe.value(), trace.answer});
  }
  const std::vector<Difference> differences = subject.differences(batch.members, run);
  if (differences.empty()) return trial;

  const Difference& deepest = *std::ranges::max_element(differences, {}, &Difference::depth);
  trial.depth = deepest.depth;
  trial.result = digest(run.traces, target.points()).everything;
  const Run again = subject.run(batch);
  for (size_t i = 0; i < run.traces.size() && !trial.noise; ++i) {
    trial.noise = find_noise(run.traces[i], again.traces[i], target.points());
  }
  if (!trial.noise) trial.blames = subject.diagnose(batch, deepest);
  return trial;
}

}  // namespace cobatch
