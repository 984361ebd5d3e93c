#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "harness/checks/compare.h"
#include "harness/targets/target.h"

namespace cobatch {

class Subject;

// One cause of a difference, and the difference that it was found by.
struct Blame {
  Cause cause;
  Subject* subject;  // the target, less the causes found before
  Difference difference;
  bool last = true;                      // false if a difference remains without this cause
  std::shared_ptr<const Trace> trace{};  // that differed, on an outside engine
};

// A target with its baselines: each probe run alone. Thread-safe.
class Subject {
 public:
  // `changes` says how it departs from the engine that the scenario describes.
  Subject(std::shared_ptr<const Target> target, std::span<const Member> probes, std::string changes = "");

  const Target& target() const { return *target_; }
  const std::string& changes() const { return changes_; }
  const Trace& baseline(size_t probe);

  // Fills in what drafting members guess: their baseline's answer, with every fifth token wrong unless it is
  // forced.
  std::vector<Member> with_guesses(std::vector<Member> members);
  Run run(const Case& batch) { return target_->run(with_guesses(batch.members), batch.conditions); }

  // The watched members that differ from their baselines.
  std::vector<Difference> differences(std::span<const Member> members, const Run& run);

  // Whether, for each watched member, most tokens had more to compare than their ids.
  bool sees(std::span<const Member> members, const Run& run);

  // Finds the causes by experiment. A suspect is blamed if the first difference goes away without it; the
  // search then goes on without it, until no difference is left.
  std::vector<Blame> diagnose(const Case& batch, Difference first);

 private:
  struct Baseline {
    std::mutex mutex;
    std::optional<Trace> trace;
  };

  std::vector<std::pair<Cause, Subject*>> suspects(const Point& first);

  std::shared_ptr<const Target> target_;
  std::span<const Member> probes_;
  std::string changes_;
  std::vector<Baseline> baselines_;
  std::mutex mutex_;
  std::map<std::string, std::unique_ptr<Subject>> without_;  // by the change
};

}  // namespace cobatch
