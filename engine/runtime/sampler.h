#pragma once

#include <span>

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
};

}  // namespace cobatch
