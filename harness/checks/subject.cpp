#include "harness/checks/subject.h"

#include <algorithm>

namespace cobatch {

Subject::Subject(std::shared_ptr<const Target> target, std::span<const Member> probes, std::string changes)
    : target_(std::move(target)), probes_(probes), changes_(std::move(changes)), baselines_(probes.size()) {}

const Trace& Subject::baseline(size_t probe) {
  Baseline& baseline = baselines_[probe];
  const std::scoped_lock lock(baseline.mutex);
  if (!baseline.trace) baseline.trace = std::move(target_->run(probes_.subspan(probe, 1), {}).traces.front());
  return *baseline.trace;
}

std::vector<Member> Subject::with_guesses(std::vector<Member> members) {
  for (Member& member : members) {
    Request& request = member.request;
    if (!request.script.needs_guesses()) continue;
    request.guesses = baseline(member.probe.value()).answer;
    for (size_t i = 4; i < request.guesses.size() && !request.script.teacher_forced; i += 5)
      request.guesses[i] = request.guesses[i] == 0 ? 1 : 0;
  }
  return members;
}

std::vector<Difference> Subject::differences(std::span<const Member> members, const Run& run) {
  std::vector<Difference> found;
  for (const Trace& trace : run.traces) {
    const auto difference = compare(baseline(members[trace.member].probe.value()), trace, target_->points());
    if (difference) found.push_back(*difference);
  }
  return found;
}

bool Subject::sees(std::span<const Member> members, const Run& run) {
  return std::ranges::all_of(run.traces, [&](const Trace& trace) {
    if (!trace.sparse) return true;
    const std::vector<Visit>& alone = baseline(members[trace.member].probe.value()).visits;
    size_t compared = 0;
    for (size_t i = 0; i < std::min(alone.size(), trace.visits.size()); ++i)
      compared += alone[i].hashes.empty() || trace.visits[i].hashes.empty() ? 0 : 1;
    return 2 * compared > std::max(alone.size(), trace.visits.size());
  });
}

std::vector<std::pair<Cause, Subject*>> Subject::suspects(const Point& first) {
  std::vector<std::pair<Cause, Subject*>> found;
  const std::scoped_lock lock(mutex_);
  for (Suspect& suspect : target_->suspects(first)) {
    std::unique_ptr<Subject>& subject = without_[suspect.change];
    if (!subject) {
      const std::string changes = changes_.empty() ? suspect.change : changes_ + " and " + suspect.change;
      subject = std::make_unique<Subject>(std::move(suspect.without), probes_, changes);
    }
    found.emplace_back(suspect.cause, subject.get());
  }
  return found;
}

std::vector<Blame> Subject::diagnose(const Case& batch, Difference first) {
  const Point& point = target_->points()[first.first.point];
  for (const auto& [cause, without] : suspects(point)) {
    const std::vector<Difference> left = without->differences(batch.members, without->run(batch));
    const auto is_same = [&, &subject = *without](const Difference& other) {
      return other.member == first.member && other.first.position == first.first.position &&
             subject.target().points()[other.first.point] == point;
    };
    if (std::ranges::any_of(left, is_same)) continue;
    std::vector<Blame> blames = left.empty() ? std::vector<Blame>() : without->diagnose(batch, left.front());
    blames.insert(blames.begin(), {cause, this, first, left.empty()});
    return blames;
  }
  return {{target_->owner(point), this, first}};
}

}  // namespace cobatch
