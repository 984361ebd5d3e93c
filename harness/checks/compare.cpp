#include "harness/checks/compare.h"

#include <algorithm>

namespace cobatch {

size_t parting_index(std::span<const Token> first, std::span<const Token> second) {
  return std::ranges::mismatch(first, second).in1 - first.begin();
}

std::optional<Difference> compare(const Trace& baseline, const Trace& trace, std::span<const Point> points) {
  std::optional<Difference> found;
  const auto note = [&](Location location, Depth depth) {
    if (!found) found = {trace.member, location, depth};
    found->first = std::min(found->first, location);
    found->depth = std::max(found->depth, depth);
  };
  const std::vector<const Visit*> expected = visits_by_position(baseline);
  std::vector<bool> met(expected.size());
  for (const Visit& visit : trace.visits) {
    const Visit* other = visit.position < expected.size() ? expected[visit.position] : nullptr;
    if (other == nullptr || other->context != visit.context) continue;
    met[visit.position] = true;
    for (size_t point = 0; point < std::min(visit.hashes.size(), other->hashes.size()); ++point) {
      if (visit.hashes[point] == other->hashes[point]) continue;
      note({visit.position, point}, points[point].op == "logits" ? Depth::kLogits : Depth::kTensors);
    }
  }

  const size_t common = trace.prompt_length + parting_index(baseline.answer, trace.answer);
  const bool cancelled = trace.events.has(Event::kCancelled);
  const size_t due = !cancelled             ? expected.size()
                     : trace.answer.empty() ? 0
                                            : trace.prompt_length + trace.answer.size() - 1;
  for (size_t position = trace.cached; position < std::min({common, due, expected.size()}); ++position) {
    if (expected[position] != nullptr && !met[position] && !trace.sparse)
      note({position, 0}, Depth::kTensors);  // it was fed other tokens
  }
  if (cancelled ? common < trace.prompt_length + trace.answer.size() : baseline.answer != trace.answer)
    note({common - 1, points.size() - 1}, Depth::kTokens);
  if (trace.non_finite) note(*trace.non_finite, Depth::kTensors);
  return found;
}

void map_spread(const Trace& baseline, const Trace& trace, std::span<const Point> points, Finding& finding) {
  constexpr size_t kMaxColumns = 96;
  const std::vector<const Visit*> expected = visits_by_position(baseline);
  const size_t layers = std::ranges::max(points, {}, &Point::layer).layer.value_or(0) + 1;
  finding.prompt_length = trace.prompt_length;
  finding.spread_step = ceil_div(expected.size(), kMaxColumns);
  finding.spread.assign(layers + 1, std::string(ceil_div(expected.size(), finding.spread_step), ' '));
  for (const Visit& visit : trace.visits) {
    const Visit* other = visit.position < expected.size() ? expected[visit.position] : nullptr;
    if (other == nullptr || other->context != visit.context) continue;
    for (size_t point = 0; point < std::min(visit.hashes.size(), other->hashes.size()); ++point) {
      char& cell = finding.spread[points[point].layer.value_or(point == 0 ? 0 : layers)]
                                 [visit.position / finding.spread_step];
      if (cell != '#') cell = visit.hashes[point] == other->hashes[point] ? '.' : '#';
    }
  }
}

}  // namespace cobatch
