#include "harness/targets/recorder.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/numerics/random.h"
#include "engine/numerics/reduce.h"

namespace cobatch {

namespace {

uint64_t extend_context(uint64_t context, Token token) { return Random(context).bits(token); }

}  // namespace

Recorder::Recorder(std::span<const Member> members, std::span<const TracePoint> points,
                   const RoutingRule& rule)
    : members_(members), points_(points), rule_(rule), watches_(members.size()) {}

void Recorder::on_event(size_t request, Event event, size_t tokens) {
  run_.events.add(event);
  Watch& watch = watches_[request];
  watch.trace.events.add(event);
  if (event != Event::kCacheHit) return;
  const std::vector<Token>& prompt = members_[request].request.prompt;
  watch.trace.cached = std::max(watch.trace.cached, std::min(tokens, prompt.size() - 1));
  while (watch.contexts.size() < std::min(tokens, prompt.size())) {
    watch.contexts.push_back(
        extend_context(watch.contexts.empty() ? 0 : watch.contexts.back(), prompt[watch.contexts.size()]));
  }
}

void Recorder::note_events(const Step& step) {
  Shapes::note(run_.shapes.step_rows, step.rows());
  Shapes::note(run_.shapes.step_requests, step.segments.size());
  const auto decodes = [&](const Segment& segment) {
    return segment.cached >= members_[segment.request].request.prompt.size();
  };
  const bool mixed =
      std::ranges::any_of(step.segments, decodes) && !std::ranges::all_of(step.segments, decodes);
  const bool padded = std::ranges::any_of(step.places, &TokenPlace::padding);
  for (const Segment& segment : step.segments) {
    if (mixed) on_event(segment.request, Event::kJoined, 0);
    if (padded) on_event(segment.request, Event::kPadded, 0);
    if (!std::ranges::is_sorted(segment.pages)) on_event(segment.request, Event::kScattered, 0);
  }
}

void Recorder::on_step(const Step& step) {
  note_events(step);
  step_ = &step;
  slots_.assign(step.rows(), {});
  for (const Segment& segment : step.segments) {
    if (!watches(segment.request)) continue;
    Watch& watch = watches_[segment.request];
    watch.trace.company = std::max(watch.trace.company, step.segments.size());
    for (size_t row = segment.first_row; row < segment.first_row + segment.rows; ++row) {
      const size_t position = step.places[row].position;
      watch.contexts.resize(position);
      watch.contexts.push_back(extend_context(position == 0 ? 0 : watch.contexts.back(), step.tokens[row]));
      slots_[row] = {&watch, watch.trace.visits.size()};
      watch.trace.visits.push_back({position, watch.contexts.back(), {}});
      watch.trace.visits.back().hashes.reserve(points_.size());
    }
  }
}

Location Recorder::next_location(size_t row) const {
  const Visit& visit = slots_[row].watch->trace.visits[slots_[row].visit];
  return {visit.position, visit.hashes.size()};
}

void Recorder::record(TracePoint point, size_t row, Hash hash) {
  std::vector<Hash>& hashes = slots_[row].watch->trace.visits[slots_[row].visit].hashes;
  if (hashes.size() == points_.size() || points_[hashes.size()] != point) {
    throw RunError("the trace of '{}' has a gap before layer {}, op {}",
                   members_[step_->request_of(row)].name, point.layer, name_of(point.op));
  }
  hashes.push_back(hash);
}

void Recorder::on_output(TracePoint point, size_t row, std::span<const float> values) {
  const Hash hash = hash_bytes(std::as_bytes(values));  // first, as it fetches from memory faster
  if (!all_finite(values)) {
    const std::scoped_lock lock(non_finite_mutex_);
    std::optional<Location>& first = slots_[row].watch->trace.non_finite;
    first = std::min(first.value_or(next_location(row)), next_location(row));
  }
  record(point, row, hash);
}

void Recorder::on_cache_entry(size_t request, size_t index, std::span<const Bf16> entry) {
  std::optional<Hasher>& hasher = watches_[request].cache;
  if (!hasher) hasher.emplace();
  if (index == 0) hasher->reset();
  hasher->add(std::as_bytes(entry));
}

void Recorder::on_cache_read(TracePoint point, size_t row) {
  record(point, row, slots_[row].watch->cache.value().digest());
}

void Recorder::on_routing(const RoutingInput& input, const Routing& routing) {
  run_.load.add(rule_, input, routing);
  expert_rows_.assign(routing.experts, 0);
  for (const Bid& bid : routing.bids) expert_rows_[bid.expert] += bid.granted() ? 1 : 0;
  for (const size_t rows : expert_rows_) Shapes::note(run_.shapes.expert_rows, rows);
}

void Recorder::on_sample(size_t row, const Sample& sample) {
  if (slots_[row].watch == nullptr) return;
  record({0, Op::kToken}, row, hash_bytes(std::as_bytes(std::span(&sample.token, 1))));
}

void Recorder::sort_and_check(Trace& trace) const {
  const Member& member = members_[trace.member];
  std::vector<uint64_t> contexts;
  for (const auto& tokens : {member.request.prompt, trace.answer}) {
    for (const Token token : tokens)
      contexts.push_back(extend_context(contexts.empty() ? 0 : contexts.back(), token));
  }
  std::ranges::stable_partition(trace.visits, [&](const Visit& visit) {
    return visit.position < contexts.size() && visit.context == contexts[visit.position];
  });

  std::vector<const Visit*> visits = visits_by_position(trace);
  const bool cancelled = trace.events.has(Event::kCancelled);
  visits.resize(cancelled && trace.answer.empty() ? 0 : contexts.size() - 1);
  for (size_t position = trace.cached; position < visits.size(); ++position) {
    const size_t needed = points_.size() - (position + 1 < trace.prompt_length ? kHeadPoints : 0);
    if (visits[position] != nullptr && visits[position]->hashes.size() == needed) continue;
    throw RunError("the trace of '{}' lacks records for position {}", member.name, position);
  }
}

Run Recorder::finish(const std::vector<std::vector<Token>>& answers) {
  for (size_t member = 0; member < members_.size(); ++member) {
    if (!watches(member)) continue;
    Trace& trace = run_.traces.emplace_back(std::move(watches_[member].trace));
    trace.member = member;
    trace.prompt_length = members_[member].request.prompt.size();
    trace.answer = answers[member];
    sort_and_check(trace);
  }
  return std::move(run_);
}

}  // namespace cobatch
