#pragma once

#include <cstdint>
#include <vector>

#include "engine/base/rows.h"

namespace cobatch {

struct Sampling {
  float temperature = 0.0F;  // 0 is greedy
  size_t top_k = 0;          // 0 keeps all
  float top_p = 1.0F;
  uint64_t seed = 0;

  bool operator==(const Sampling&) const = default;
};

struct Request {
  std::vector<Token> prompt;
  size_t max_tokens = 1;
  Sampling sampling{};
  size_t arrival = 0;  // the first step that may serve it

  // The last token is never fed back.
  size_t positions() const { return prompt.size() + max_tokens - 1; }
};

// A request's progress.
struct Sequence {
  const Request* request = nullptr;
  std::vector<Token> tokens;    // the prompt, then what was generated
  size_t computed = 0;          // tokens whose keys and values are in the cache
  std::vector<uint32_t> pages;  // of the cache

  size_t pending() const { return tokens.size() - computed; }
  bool finished() const { return tokens.size() > request->positions(); }
};

}  // namespace cobatch
