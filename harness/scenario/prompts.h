#pragma once

#include <vector>

#include "engine/base/rows.h"
#include "engine/numerics/random.h"
#include "engine/runtime/request.h"

namespace cobatch {

inline std::vector<Token> random_tokens(Random random, size_t length, size_t vocab) {
  std::vector<Token> tokens(length);
  for (size_t i = 0; i < length; ++i) tokens[i] = random.below(i, vocab);
  return tokens;
}

// Never greedy.
inline Sampling random_sampling(Random random, bool seeded) {
  constexpr size_t kTopK[] = {0, 2, 5, 20, 40};
  Sampling sampling{0.5F * static_cast<float>(1 + random.below(0, 4)), kTopK[random.below(1, 5)],
                    random.below(2, 2) == 0 ? 1.0F : 0.75F};
  if (seeded) sampling.seed = random.below(3, 1000);
  return sampling;
}

}  // namespace cobatch
