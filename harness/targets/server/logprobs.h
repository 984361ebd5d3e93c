#pragma once

#include <set>

#include "harness/targets/server/api.h"

namespace cobatch {

// Turns a server's logprobs into traces, and keeps count of how much they show.
class LogprobReader {
 public:
  explicit LogprobReader(size_t top) : top_(top) {}

  Trace trace(Completion completion, size_t prompt_length);

  bool saw_any() const { return seen_ > 0; }
  std::vector<std::string> remarks() const;
  std::optional<std::string> doubt() const;

 private:
  std::optional<Hash> fingerprint(Reading& reading);

  size_t top_;
  size_t tokens_ = 0;
  size_t seen_ = 0;  // tokens with usable logprobs
  size_t widest_ = 0;
  bool rounded_ = true;
  std::set<double> sums_;  // of one token's values; two show that they vary
};

}  // namespace cobatch
