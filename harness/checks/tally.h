#pragma once

#include <map>
#include <set>

#include "harness/checks/coverage.h"
#include "harness/checks/trial.h"

namespace cobatch {

// Adds the trials of one engine up into its result. They must come in order, so that the result does not
// depend on how many ran at once.
class Tally {
 public:
  Tally(const Scenario& scenario, Subject& subject, Result& result);

  // Runs each probe alone, as often as the scenario asks. Returns whether cases can be compared with those
  // runs.
  bool take_baselines();

  void add(const Case& batch, const Trial& trial);

  // Sets the verdict, and explains the clearest case of each cause.
  void finish();

  // In place of finish, when the target has failed: keeps what was found, and claims nothing of the rest.
  void break_off(std::string error);

  // Whether the probes alone gave only finite values. Otherwise no verdict may pass.
  bool is_sound() const { return sound_; }

  // Whether every variation happened, and every limit that could drop did.
  bool is_covered() const { return covered_; }

 private:
  struct Exhibit {
    Case batch;
    Blame blame;
  };

  void add_remarks();
  void note_rate(const Case& batch, const Trial& trial);
  void note_blames(const Case& batch, const Trial& trial, CaseRow& row);

  const Scenario& scenario_;
  Subject& subject_;
  Result& result_;
  Coverage coverage_;
  Load load_;
  std::map<size_t, Traffic> traffic_;  // by the number of ranks
  bool sound_ = true;
  bool noisy_ = false;
  bool covered_ = false;
  std::vector<std::set<Hash>> answers_;  // by probe
  std::map<Hash, size_t> results_;
  std::map<Cause, Exhibit> exhibits_;
  std::map<std::string, size_t> skips_;  // cases, by reason
};

}  // namespace cobatch
