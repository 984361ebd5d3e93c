#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/base/rows.h"

namespace cobatch {

struct Sampling {
  float temperature = 0.0F;  // 0 is greedy
  size_t top_k = 0;          // 0 keeps all
  float top_p = 1.0F;
  std::optional<uint64_t> seed{};  // without one, the stock sampler uses 0

  bool operator==(const Sampling&) const = default;
};

// What happens to a request on its way through a server. None of it may change a bit.
struct Script {
  size_t arrival = 0;              // the first step that may serve it
  std::vector<size_t> preempt{};   // steps before which it loses its cache and has to recompute
  std::optional<size_t> cancel{};  // the step before which it is withdrawn
  size_t draft = 0;                // guessed tokens to verify with each decode
  bool teacher_forced = false;     // all guesses go in with the prompt, as a trainer would see them

  bool operator==(const Script&) const = default;
  bool needs_guesses() const { return draft > 0 || teacher_forced; }
  void delay(size_t steps) {
    arrival += steps;
    for (size_t& step : preempt) step += steps;
    if (cancel) *cancel += steps;
  }
};

struct Request {
  std::vector<Token> prompt;
  size_t max_tokens = 1;
  Sampling sampling{};
  Script script{};
  std::vector<Token> guesses{};  // at the answer; they stand in for a draft model
  bool stops_at_end = false;     // the model's end token is then the last of the answer

  bool operator==(const Request&) const = default;

  // The last token is never fed back.
  size_t positions() const { return prompt.size() + max_tokens - 1; }
};

// A request's progress.
struct Sequence {
  const Request* request = nullptr;
  std::vector<Token> tokens;      // the prompt, then what was generated
  size_t computed = 0;            // tokens whose keys and values are in the cache
  std::vector<uint32_t> pages{};  // of the cache
  std::vector<Token> drafts{};    // guesses at what follows `tokens`, for this step only
  bool cancelled = false;
  bool ended = false;  // by an end token

  size_t generated() const { return tokens.size() - request->prompt.size(); }
  size_t pending() const { return tokens.size() + drafts.size() - computed; }
  bool decoding() const { return generated() > 0 && computed + 1 == tokens.size(); }
  bool finished() const { return cancelled || ended || generated() == request->max_tokens; }
  bool active(size_t step) const { return request->script.arrival <= step && !finished(); }
};

}  // namespace cobatch
