// The kinds of batch dependence that real engines have had, planted from outside: each wraps or replaces
// parts of the engine, and neither the engine nor the harness knows of it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/kernels/forwarding_ops.h"
#include "harness/targets/engine_target.h"

namespace cobatch {

struct Fault {
  std::string id;
  std::string what;  // with T for the threshold
  size_t least;      // the range of T
  size_t most;
  std::vector<std::string> culprits;  // the ops, or the cause, that a report should name
  std::function<Replacements(size_t threshold)> plant;
};

std::vector<Fault> kernel_faults();      // A, B, C and E
std::vector<Fault> routing_faults();     // D
std::vector<Fault> lifecycle_faults();   // F and G
std::vector<Fault> harmless_controls();  // H

// What the scheduler knew when it planned the current step. Real kernels get the same from their server.
struct StepFacts {
  size_t index = 0;
  std::vector<Sequence> running;  // in the order of the step's segments
};

// Wraps the scheduler, and returns the facts that it keeps current.
std::shared_ptr<const StepFacts> watch_steps(EngineParts& parts);

// Memory starts as zeros, so that a fault which reads unwritten slots is still repeatable.
class FaultyOps : public ForwardingOps {
 public:
  FaultyOps(std::unique_ptr<Ops> inner, size_t given) : ForwardingOps(std::move(inner)), threshold(given) {}

  Buffer allocate(size_t bytes) override {
    Buffer buffer = ForwardingOps::allocate(bytes);
    std::fill_n(buffer.as<char>(), bytes, 0);
    return buffer;
  }

  size_t threshold;
  RankLayout layout;
  std::shared_ptr<const StepFacts> facts;
};

// Plants a subclass of FaultyOps, after `set_up` has had it.
template <class Faulty>
auto ops_fault(const std::function<void(Faulty&)>& set_up = [](Faulty&) {}) {
  return [=](size_t threshold) {
    const auto plant = [=](EngineParts& parts) {
      auto ops = std::make_unique<Faulty>(std::move(parts.ops), threshold);
      ops->facts = watch_steps(parts);
      ops->layout = parts.layout;
      set_up(*ops);
      parts.ops = std::move(ops);
    };
    return Replacements{plant, nullptr};
  };
}

}  // namespace cobatch
