#pragma once

#include <span>
#include <vector>

#include "engine/model/trace.h"
#include "engine/runtime/request.h"

namespace cobatch {

// Chooses a request's next token. Derive from it for another rule.
class Sampler {
 public:
  virtual ~Sampler() = default;

  // Temperature, then top-k, then top-p. The draw is keyed by the request's seed and the token's position,
  // and every tie goes to the lower token.
  virtual Sample sample(std::span<const float> logits, const Sequence& sequence);

 private:
  // The last candidate that top-k and then top-p leave.
  uint64_t worst_kept(std::span<const float> logits, const Sampling& sampling);

  std::vector<uint64_t> candidates_;  // descending_key of the logit, then the token
  std::vector<uint64_t> spare_;
  std::vector<float> weights_;
};

}  // namespace cobatch
