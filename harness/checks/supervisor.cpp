#include "harness/checks/supervisor.h"

#include <fmt/core.h>

#include <cmath>
#include <condition_variable>
#include <csignal>
#include <thread>
#include <utility>

#include "harness/targets/process/child.h"
#include "harness/targets/process/clock.h"

namespace cobatch {
namespace {

volatile std::sig_atomic_t pending_signal = 0;

void handle_interrupts(void (*handler)(int)) {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, handler);
}

Result run_row(ScenarioCheck& check, const Job& job, const Job::Row& row) {
  try {
    return check.run(*row.engine);
  } catch (const std::exception& error) {
    return failed_result(*job.scenario, *row.engine, error.what());
  }
}

// Runs rows of one scenario, and sends each result as a line.
void run_rows(const Job& job, size_t first_row, const CheckOptions& options, int channel) {
  handle_interrupts(SIG_IGN);  // the parent decides
  ScenarioCheck check(*job.scenario, options);
  for (const Job::Row& row : std::span(job.rows).subspan(first_row))
    send_all(channel, to_line(run_row(check, job, row)));
}

void run_in_place(const Job& job, std::optional<double> timeout, const CheckOptions& options,
                  const std::function<bool(Result)>& take) {
  const std::jthread watchdog([&](const std::stop_token& done) {
    if (!timeout) return;
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, done, std::chrono::duration<double>(*timeout),
                                           [] { return false; });
    if (done.stop_requested()) return;
    fmt::print(stderr, "cobatch: the scenario's time limit of {} s ran out\n", *timeout);
    constexpr int kCouldNotRun = 3;
    std::_Exit(kCouldNotRun);  // mpirun then ends the other ranks
  });
  ScenarioCheck check(*job.scenario, options);
  for (const Job::Row& row : job.rows) {
    Result result = run_row(check, job, row);
    result.index = row.index;
    if (!take(std::move(result))) return;
  }
}

}  // namespace

std::optional<std::string> probe_backend(Backend backend) {
  if (backend == Backend::kCpu) return std::nullopt;
  Child child([&](int channel) { send_all(channel, backend_obstacle(backend).value_or("")); });
  child.finish([] { return true; });
  return child.unread().empty() ? std::nullopt : std::optional(child.unread());
}

Supervisor::Supervisor(CheckOptions options) : options_(std::move(options)) {
  if (Cluster::current() == nullptr) handle_interrupts([](int signal) { pending_signal = signal; });
}

Supervisor::~Supervisor() { handle_interrupts(SIG_DFL); }

int Supervisor::interruption() { return pending_signal; }

void Supervisor::run(const Job& job, std::optional<double> timeout,
                     const std::function<bool(Result)>& take) const {
  if (Cluster::current() != nullptr) {
    run_in_place(job, timeout, options_, take);
    return;
  }
  const double deadline = steady_seconds() + timeout.value_or(INFINITY);
  const auto is_late = [&] { return steady_seconds() >= deadline; };
  std::optional<Child> worker;
  for (size_t row = 0; row < job.rows.size(); ++row) {
    if (!worker && !is_late()) worker.emplace([&](int channel) { run_rows(job, row, options_, channel); });
    const std::optional<std::string> line =
        worker ? worker->next_line([&] { return pending_signal == 0 && !is_late(); }) : std::nullopt;
    if (!line && pending_signal != 0) return;
    Result result =
        line ? result_from_line(*line)
             : failed_result(*job.scenario, *job.rows[row].engine,
                             is_late() ? fmt::format("the scenario's time limit of {} s ran out", *timeout)
                                       : worker->stop_and_describe());
    if (!line) worker.reset();
    result.index = job.rows[row].index;
    if (!take(std::move(result))) return;
  }
}

}  // namespace cobatch
