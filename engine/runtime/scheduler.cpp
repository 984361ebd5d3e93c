#include "engine/runtime/scheduler.h"

#include <algorithm>

namespace cobatch {

std::vector<Chunk> Scheduler::plan(std::span<const Sequence> sequences, size_t step) {
  std::vector<Chunk> chunks;
  size_t budget = step_tokens_;
  for (const bool decodes : {true, false}) {
    for (size_t index = 0; index < sequences.size() && budget > 0; ++index) {
      const Sequence& sequence = sequences[index];
      if (!sequence.active(step) || sequence.decoding() != decodes) continue;
      chunks.push_back({index, std::min(budget, sequence.pending())});
      budget -= chunks.back().rows;
    }
  }
  std::ranges::sort(chunks, {}, &Chunk::request);
  return chunks;
}

}  // namespace cobatch
