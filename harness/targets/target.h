#pragma once

#include <bitset>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/ranks/traffic.h"
#include "harness/scenario/cases.h"
#include "harness/scenario/keys.h"
#include "harness/targets/load.h"
#include "harness/targets/trace.h"

namespace cobatch {

// Which sizes occurred. The last bit stands for all larger ones.
struct Shapes {
  static constexpr size_t kLargest = 2048;
  using Sizes = std::bitset<kLargest + 1>;

  Sizes step_rows;
  Sizes step_requests;
  Sizes expert_rows;

  static void note(Sizes& sizes, size_t size) { sizes.set(std::min(size, kLargest)); }
};

// What one run of one batch showed.
struct Run {
  std::vector<Trace> traces;  // of the watched members, in their order
  size_t threads = 1;         // the most that shared one op
  Load load;
  Shapes shapes;
  Events events;  // of all members
  Traffic traffic;
  bool split = false;  // whether a product was split over tensor ranks
};

// How far a target can be steered. The defaults are those of the reference engine.
struct Reach {
  TargetKind kind = TargetKind::kEngine;
  std::string model;  // as an outside engine names it
  size_t vocab = SIZE_MAX;
  size_t max_positions = kMaxRequestTokens;
  size_t max_requests = SIZE_MAX;  // that it may be sent at once
  size_t slots = SIZE_MAX;         // requests that it runs at once
  size_t attempts = 1;             // that are worth making to bring a batch together
  bool seeds = true;               // whether a seed fixes its sampling
  std::set<AxisKind> fixed;        // axes that it cannot vary

  // Whether timing decides its steps, so that two runs of a batch are not identical runs.
  bool timed() const { return kind == TargetKind::kServer; }
};

class Target;

// A part of a target that could cause a difference, and the same target without it.
struct Suspect {
  Cause cause;
  std::string change;  // such as "the limit lifted"
  std::shared_ptr<const Target> without;
};

// What cases run on. Several threads may call it at once.
class Target {
 public:
  virtual ~Target() = default;

  virtual const Reach& reach() const {
    static const Reach kEverything;
    return kEverything;
  }

  // The slightest difference that its runs so far could have shown.
  virtual Depth sight() const { return Depth::kTensors; }

  // To a server, so far.
  virtual size_t requests_sent() const { return 0; }

  // What each visit's hashes stand for. It ends with "logits" and "token".
  virtual const std::vector<Point>& points() const = 0;

  // Why these conditions cannot be met here, if they cannot.
  virtual std::optional<std::string> obstacle(const Conditions& conditions) const = 0;

  // Whether the numerics contract holds its bits on every machine.
  virtual bool portable() const = 0;

  // Whether these conditions depart from those of the baseline.
  virtual bool departs(const Conditions& conditions) const = 0;

  // Runs a batch from a fresh state.
  virtual Run run(std::span<const Member> members, const Conditions& conditions) const = 0;

  // What to switch off, one at a time, when the first difference is at this point.
  virtual std::vector<Suspect> suspects(const Point& first) const = 0;

  // Who answers for an op that turned identical inputs into different outputs, once no suspect does.
  virtual Cause owner(const Point& first) const = 0;

  // What a reader should know of the target, whatever its verdict.
  virtual std::vector<std::string> remarks() const = 0;

  // Why the absence of a difference under this load proves nothing, if so.
  virtual std::optional<std::string> doubt(const Load& load) const = 0;
};

}  // namespace cobatch
