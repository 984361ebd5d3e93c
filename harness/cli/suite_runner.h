// What run, accept and list share.
#pragma once

#include "harness/checks/supervisor.h"
#include "harness/cli/common.h"
#include "harness/cli/progress.h"

namespace cobatch {

struct SuiteArguments {
  Selection selection;
  MachineArguments machine;
  OutsideOptions outside;
  std::optional<size_t> jobs;
  std::optional<size_t> only_case;
  std::optional<double> timeout;
  std::vector<std::string> required;
  std::string hardware;
};

void add_selection_options(Command& command, Selection& selection);
void add_suite_options(Command& command, SuiteArguments& arguments);

class SuiteRunner {
 public:
  // Reads and checks all input.
  explicit SuiteRunner(const SuiteArguments& arguments);

  const Suite& suite() const { return suite_; }

  // `review` may change each result, and says whether to go on. Fewer results than rows mean that it, or a
  // signal, stopped the work.
  std::vector<Result> run(const Job& job, const std::function<bool(Result&)>& review);

 private:
  CheckOptions check_options();

  const SuiteArguments& arguments_;
  Suite suite_;
  Progress progress_;
  Supervisor supervisor_;
};

// As a shell reports a program that this signal ended.
constexpr int status_after_signal(int signal) { return 128 + signal; }

}  // namespace cobatch
