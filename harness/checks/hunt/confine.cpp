#include "harness/checks/hunt/confine.h"

#include <algorithm>

namespace cobatch {

void confine(Workload& workload, const Reach& reach, size_t max_positions) {
  std::vector<Workload::Item>& items = workload.items;
  // Where there is no room for a request, the others take over its tokens, so that the step keeps its size.
  const size_t room = std::min(reach.max_requests, std::max<size_t>(reach.slots, 2));
  for (size_t surplus = room; surplus < items.size(); ++surplus) {
    Request& heir = items[surplus % room].request;
    const std::vector<Token>& prompt = items[surplus].request.prompt;
    std::copy_n(prompt.begin(), std::min(prompt.size(), max_positions - heir.positions()),
                std::back_inserter(heir.prompt));
  }
  items.resize(std::min(items.size(), room));

  for (const AxisKind kind : reach.fixed) clear_axis(kind, workload.conditions);
  for (Workload::Item& item : items) {
    Request& request = item.request;
    for (const AxisKind kind : reach.fixed) clear_axis(kind, request.script);
    if (!reach.seeds) request.sampling = {};
    if (!reach.timed()) continue;
    request.script.teacher_forced = false;  // it would cost a batch for each token
    // Requests meet in a server, and are seen to, only if they stay a while.
    constexpr size_t kStay = 16;
    request.max_tokens = std::min(kStay, max_positions + 1 - request.prompt.size());
  }
}

}  // namespace cobatch
