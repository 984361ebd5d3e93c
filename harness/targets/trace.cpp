#include "harness/targets/trace.h"

#include <algorithm>

namespace cobatch {

std::vector<const Visit*> visits_by_position(const Trace& trace) {
  std::vector<const Visit*> visits;
  for (const Visit& visit : trace.visits) {
    visits.resize(std::max(visits.size(), visit.position + 1));
    if (visits[visit.position] == nullptr) visits[visit.position] = &visit;
  }
  return visits;
}

Digest digest(std::span<const Trace> traces, std::span<const Point> points) {
  const size_t logits = std::ranges::find(points, "logits", &Point::op) - points.begin();
  Hasher everything;
  Hasher answer;
  for (const Trace& trace : traces) {
    for (const Visit* visit : visits_by_position(trace)) {
      if (visit == nullptr) continue;
      everything.add(std::as_bytes(std::span(visit->hashes)));
      if (logits < visit->hashes.size()) answer.add(visit->hashes[logits]);
    }
    const Hash tokens = hash_bytes(std::as_bytes(std::span(trace.answer)));
    everything.add(tokens);
    answer.add(tokens);
  }
  return {everything.digest(), answer.digest()};
}

}  // namespace cobatch
