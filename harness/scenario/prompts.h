#pragma once

#include <vector>

#include "engine/base/rows.h"
#include "engine/numerics/random.h"

namespace cobatch {

inline std::vector<Token> random_tokens(Random random, size_t length, size_t vocab) {
  std::vector<Token> tokens(length);
  for (size_t i = 0; i < length; ++i) tokens[i] = random.below(i, vocab);
  return tokens;
}

}  // namespace cobatch
