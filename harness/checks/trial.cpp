#include "harness/checks/trial.h"

#include <algorithm>

#include "engine/base/error.h"
#include "harness/checks/outside.h"

namespace cobatch {
namespace {

// Whether identical runs disagree, given a run of the case that differed from the baselines.
std::optional<Noise> look_for_noise(Subject& subject, const Case& batch, const Run& run, size_t member) {
  const Target& target = subject.target();
  const Run again = subject.run(batch);
  std::optional<Noise> noise;
  for (size_t i = 0; i < run.traces.size() && !noise; ++i)
    noise = find_noise(run.traces[i], again.traces[i], target.points());
  if (!target.reach().timed()) return noise;

  // Timing may have made other steps of the second run, so only runs alone are identical ones.
  constexpr size_t kRunsWhenUnsteady = 8;
  Member alone = batch.members[member];
  alone.request.script = {};
  for (size_t left = noise ? kRunsWhenUnsteady : 1; left > 0; --left) {
    noise = find_noise(subject.baseline(alone.probe.value()), target.run({&alone, 1}, {}).traces.front(),
                       target.points());
    if (noise) break;
  }
  if (noise) noise->difference.member = member;
  return noise;
}

size_t least_company(const Run& run) {
  return std::ranges::min_element(run.traces, {}, &Trace::company)->company;
}

}  // namespace

std::optional<std::string> find_obstacle(const Target& target, const Case& batch) {
  const Reach& reach = target.reach();
  for (const AxisKind kind : reach.fixed) {
    if (uses_axis(kind, batch))
      return fmt::format("this {} cannot be given '{}'", name_of(reach.kind), name_of(kind));
  }
  if (batch.needs_crowds && reach.kind != TargetKind::kEngine)
    return "crowding and outlier neighbours can be found only in the reference engine";
  if (batch.members.size() > reach.max_requests)
    return fmt::format("--concurrency allows {} requests at once", reach.max_requests);
  for (const Member& member : batch.members) {
    if (!member.probe || member.request.sampling.temperature == 0) continue;
    if (!reach.seeds) return "the probe samples, and the server ignores seeds outside its deterministic mode";
    if (reach.timed() && member.request.script.teacher_forced)
      return "on a server, teacher forcing needs a greedy probe";
  }
  return target.obstacle(batch.conditions);
}

std::optional<Noise> find_noise(const Trace& first, const Trace& second, std::span<const Point> points) {
  if (first.sparse) {  // a missing logprob is no disagreement
    const std::optional<Difference> difference = compare(first, second, points);
    return difference ? std::optional(Noise{*difference, first, second}) : std::nullopt;
  }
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
  return Noise{{first.member, location, depth}, first, second};
}

Trial try_case(Subject& subject, const Case& batch) {
  const Target& target = subject.target();
  Trial trial;
  trial.skipped = find_obstacle(target, batch);
  if (trial.skipped) return trial;

  Run run = subject.run(batch);
  std::vector<Difference> differences = subject.differences(batch.members, run);
  const size_t wanted = std::min(batch.by_hand() ? std::min<size_t>(batch.batch_size, 2) : batch.batch_size,
                                 target.reach().slots);
  for (size_t attempt = 1;
       attempt < target.reach().attempts && differences.empty() && least_company(run) < wanted; ++attempt) {
    run = subject.run(batch);
    differences = subject.differences(batch.members, run);
  }
  trial.blind = !subject.sees(batch.members, run);
  trial.events = run.events;
  trial.threads = run.threads;
  trial.load = std::move(run.load);
  trial.traffic = std::move(run.traffic);
  trial.split = run.split;
  trial.company = least_company(run);
  for (const Trace& trace : run.traces) {
    trial.probe_events.add(trace.events);
    if (!trace.events.has(Event::kCancelled))
      trial.answers.push_back({batch.members[trace.member].probe.value(), trace.answer});
  }
  if (differences.empty()) return trial;

  const Difference& deepest = *std::ranges::max_element(differences, {}, &Difference::depth);
  trial.depth = deepest.depth;
  trial.result = digest(run.traces, target.points()).everything;
  trial.noise = look_for_noise(subject, batch, run, deepest.member);
  if (trial.noise) return trial;
  trial.blames = target.reach().kind == TargetKind::kEngine
                     ? subject.diagnose(batch, deepest)
                     : diagnose_from_outside(subject, batch, deepest,
                                             *std::ranges::find(run.traces, deepest.member, &Trace::member));
  return trial;
}

}  // namespace cobatch
