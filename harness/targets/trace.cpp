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

std::vector<OpDigest> digest_ops(std::span<const Trace> traces, std::span<const Point> points) {
  std::array<std::vector<const Visit*>, 3> stages;
  for (const Trace& trace : traces) {
    for (const Visit* visit : visits_by_position(trace)) {
      if (visit == nullptr) continue;
      stages[visit->position < trace.prompt_length    ? 0
             : visit->position == trace.prompt_length ? 1
                                                      : 2]
          .push_back(visit);
    }
  }
  std::vector<OpDigest> digests;
  Hasher hasher;
  for (size_t point = 0; point < points.size(); ++point) {
    digests.push_back({points[point], ""});
    for (const std::vector<const Visit*>& visits : stages) {
      hasher.reset();
      for (const Visit* visit : visits) {
        if (point < visit->hashes.size()) hasher.add(visit->hashes[point]);
      }
      digests.back().digits += hasher.digest().hex().substr(0, 4);
    }
  }
  return digests;
}

}  // namespace cobatch
