#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/model/trace.h"
#include "harness/record/hash.h"
#include "harness/record/record.h"

namespace cobatch {

// One op at one token of a request.
struct Location {
  size_t position = 0;
  size_t point = 0;  // into Target::points()

  auto operator<=>(const Location&) const = default;
};

// One pass of one token through the model. A token that is computed twice has two.
struct Visit {
  size_t position = 0;
  uint64_t context = 0;      // a hash of the tokens up to and including this one
  std::vector<Hash> hashes;  // of each point that it reached, in order

  bool operator==(const Visit&) const = default;
};

class Events {
 public:
  static constexpr size_t kCount = enum_names(Event{}).size();

  void add(Event event) { bits_ |= 1U << static_cast<unsigned>(event); }
  void add(Events others) { bits_ |= others.bits_; }
  bool has(Event event) const { return (bits_ >> static_cast<unsigned>(event) & 1U) != 0; }

 private:
  unsigned bits_ = 0;
};

// What an outside engine showed of one generated token.
struct Reading {
  struct Candidate {
    std::string token;  // as a report names it, such as "id 7"
    double score;       // a logprob or a logit
  };

  std::string token;
  std::optional<double> score;  // of that token
  std::vector<Candidate> top;   // best first
};

// All that was seen of one watched request.
struct Trace {
  size_t member = 0;  // its place in the batch
  size_t prompt_length = 0;
  std::vector<Token> answer;
  std::vector<Visit> visits;  // those behind a rejected draft come last
  size_t cached = 0;          // leading tokens that a cache hit spared
  Events events;
  std::optional<Location> non_finite;  // the first NaN or infinity
  size_t company = 1;                  // the most requests in one of its steps, itself included

  // Of outside engines, which cannot be run again for a closer look.
  std::vector<Reading> readings;
  std::optional<std::string> text;  // if a server gave no ids; `answer` then holds its code points
  bool sparse = false;  // a visit for each generated token alone, without hashes where no logprobs came
};

// Each token's first visit, by position. Null for a token that was never computed.
std::vector<const Visit*> visits_by_position(const Trace& trace);

struct Digest {
  Hash everything;  // every op's output and the tokens
  Hash answer;      // the logits and the tokens
};

Digest digest(std::span<const Trace> traces, std::span<const Point> points);

std::vector<OpDigest> digest_ops(std::span<const Trace> traces, std::span<const Point> points);

}  // namespace cobatch
