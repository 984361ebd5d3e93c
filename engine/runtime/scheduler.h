#pragma once

#include <span>
#include <vector>

#include "engine/runtime/request.h"

namespace cobatch {

// The next `rows` pending tokens of one request.
struct Chunk {
  size_t request;
  size_t rows;

  bool operator==(const Chunk&) const = default;
};

// Continuous batching. Derive from it for another policy.
class Scheduler {
 public:
  static constexpr size_t kDefaultStepTokens = 2048;

  explicit Scheduler(size_t step_tokens = kDefaultStepTokens) : step_tokens_(step_tokens) {}
  virtual ~Scheduler() = default;

  // What runs in this step, in the order of the requests. Decodes have the first claim on the step's tokens;
  // prompts share the rest in order, and one that does not fit is cut.
  virtual std::vector<Chunk> plan(std::span<const Sequence> sequences, size_t step);

 private:
  size_t step_tokens_;
};

}  // namespace cobatch
