#pragma once

#include <functional>
#include <memory>
#include <string>

#include "harness/checks/kernel/job.h"

namespace cobatch::kernel {

// Where jobs meet a kernel. See examine.h.
class Runner {
 public:
  virtual ~Runner() = default;

  virtual Description describe() const = 0;
  virtual Result examine(const Job& job) = 0;
  virtual std::string dump_calls(const Job& job, const Finding& finding) = 0;
};

constexpr double kDefaultTimeoutSeconds = 60;

// Opens the kernel in a new process for each job, and reports a call that crashes or outlasts the timeout.
// Loading and a job's first call get ten times as long, as they may compile. The caller must have started no
// threads.
std::unique_ptr<Runner> run_isolated(std::function<std::unique_ptr<Kernel>()> open, double timeout_seconds);

}  // namespace cobatch::kernel
