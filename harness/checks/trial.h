#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/checks/subject.h"

namespace cobatch {

// Two identical runs that disagree.
struct Noise {
  Difference difference;
  Trace first;
  Trace second;
};

// What came of one case.
struct Trial {
  struct Answer {
    size_t probe;
    std::vector<Token> tokens;
  };

  std::optional<std::string> skipped;  // why
  Depth depth = Depth::kNone;
  Hash result;  // of the watched traces
  std::vector<Answer> answers;
  std::optional<Noise> noise;
  std::vector<Blame> blames;

  size_t company = 1;  // the least, among the watched members, of the most requests in one of its steps
  size_t threads = 1;
  bool blind = false;  // too few logprobs came to show a difference
  Load load;
  Events events;        // of all members
  Events probe_events;  // of the watched ones
  Traffic traffic;
  bool split = false;
};

// Runs a case and compares it with the baselines. A case that differs is run again, to tell noise from
// dependence, and then diagnosed.
Trial try_case(Subject& subject, const Case& batch);

// Why the target cannot run the case, if it cannot.
std::optional<std::string> find_obstacle(const Target& target, const Case& batch);

std::optional<Noise> find_noise(const Trace& first, const Trace& second, std::span<const Point> points);

}  // namespace cobatch
