#pragma once

#include <string>
#include <vector>

#include "harness/checks/trial.h"

namespace cobatch {

// Keeps the evidence that each variation really happened. Without it, finding no difference proves nothing.
class Coverage {
 public:
  Coverage(const Scenario& scenario, const Target& target);

  void add(const Case& batch, const Trial& trial);

  // One sentence for each variation that was asked for and never happened.
  std::vector<std::string> gaps() const;
  bool covers(size_t axis) const;

 private:
  struct Evidence {
    bool tried = false;
    bool skipped = false;
    bool happened = false;
    bool departed = false;  // from the baseline's conditions
    std::optional<std::string_view> missing;
    size_t best = 0;  // the most requests or threads that were reached
  };

  void add_written(const Case& batch, const Trial& trial);
  void add_gaps(size_t index, std::vector<std::string>& gaps) const;

  const Scenario& scenario_;
  const Target& target_;
  std::vector<std::vector<Evidence>> values_;  // [axes][values]
  std::vector<std::string> written_gaps_;
  bool varied_ = false;
  bool shared_ = false;
  size_t blind_ = 0;  // cases
};

}  // namespace cobatch
