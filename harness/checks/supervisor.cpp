#include "harness/checks/supervisor.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <csignal>
#include <cstring>
#include <utility>

namespace cobatch {
namespace {

using Deadline =
    std::optional<std::chrono::time_point<std::chrono::steady_clock, std::chrono::duration<double>>>;

volatile std::sig_atomic_t pending_signal = 0;

void handle_interrupts(void (*handler)(int)) {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, handler);
}

Result failed_result(const Job& job, const Job::Row& row, std::string error) {
  Result result = blank_result(*job.scenario, *row.engine);
  result.error = std::move(error);
  return result;
}

// Returns the child and the end of a pipe that it writes to. The child runs `work`, and nothing after it.
std::pair<pid_t, int> start_child(FunctionRef<void(std::FILE*)> work) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw RunError("cannot make a pipe: {}", std::strerror(errno));
  std::fflush(nullptr);
  const pid_t pid = fork();
  if (pid < 0) throw RunError("cannot start a process: {}", std::strerror(errno));
  if (pid == 0) {
    handle_interrupts(SIG_IGN);  // the parent decides
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::FILE* output = fdopen(ends[1], "w");
    work(output);
    std::fflush(output);
    _exit(0);
  }
  close(ends[1]);
  return {pid, ends[0]};
}

// A child process that runs rows of one scenario, and writes each result as a line.
class Worker {
 public:
  Worker(const Job& job, size_t first_row, const CheckOptions& options) {
    std::tie(pid_, input_) = start_child([&](std::FILE* output) { work(job, first_row, options, output); });
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    stop();
    close(input_);
  }

  // Nothing if the child ended, the deadline passed or a signal came.
  std::optional<Result> next(Deadline deadline) {
    constexpr int kPollMilliseconds = 50;
    size_t end = received_.find('\n');
    while (end == std::string::npos) {
      if (pending_signal != 0 || (deadline && std::chrono::steady_clock::now() >= *deadline))
        return std::nullopt;
      pollfd waiting{input_, POLLIN, 0};
      if (poll(&waiting, 1, kPollMilliseconds) <= 0) continue;
      char bytes[1 << 16];
      const ssize_t count = read(input_, bytes, sizeof bytes);
      if (count <= 0) return std::nullopt;
      received_.append(bytes, count);
      end = received_.find('\n', received_.size() - count);
    }
    Result result = result_from_line(std::string_view(received_).substr(0, end));
    received_.erase(0, end + 1);
    return result;
  }

  // Says how the child ended. One that has closed its pipe is already past being killed.
  std::string stop() {
    if (pid_ < 0) return "";
    kill(pid_, SIGKILL);
    int status = 0;
    waitpid(std::exchange(pid_, -1), &status, 0);
    if (!WIFSIGNALED(status)) return fmt::format("it ended with status {}", WEXITSTATUS(status));
    return fmt::format("it crashed: {}{}", strsignal(WTERMSIG(status)),
                       WTERMSIG(status) == SIGKILL ? ", perhaps for lack of memory" : "");
  }

 private:
  static void work(const Job& job, size_t first_row, const CheckOptions& options,
                   std::FILE* output) noexcept {
    ScenarioCheck check(*job.scenario, options);
    for (const Job::Row& row : std::span(job.rows).subspan(first_row)) {
      std::string line;
      try {
        line = to_line(check.run(*row.engine));
      } catch (const std::exception& error) {
        line = to_line(failed_result(job, row, error.what()));
      }
      std::fwrite(line.data(), 1, line.size(), output);
      std::fflush(output);
    }
  }

  pid_t pid_ = -1;
  int input_ = -1;
  std::string received_;
};

}  // namespace

std::optional<std::string> probe_backend(Backend backend) {
  if (backend == Backend::kCpu) return std::nullopt;
  const auto [pid, input] = start_child([&](std::FILE* output) noexcept {
    std::fputs(backend_obstacle(backend).value_or("").c_str(), output);
  });
  char reason[PIPE_BUF];
  const ssize_t length = read(input, reason, sizeof reason);
  close(input);
  waitpid(pid, nullptr, 0);
  return length > 0 ? std::optional(std::string(reason, length)) : std::nullopt;
}

Supervisor::Supervisor(CheckOptions options) : options_(std::move(options)) {
  handle_interrupts([](int signal) { pending_signal = signal; });
}

Supervisor::~Supervisor() { handle_interrupts(SIG_DFL); }

int Supervisor::interruption() { return pending_signal; }

void Supervisor::run(const Job& job, std::optional<double> timeout,
                     const std::function<bool(Result)>& take) const {
  Deadline deadline;
  if (timeout) deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(*timeout);
  const auto is_late = [&] { return deadline && std::chrono::steady_clock::now() >= *deadline; };
  std::unique_ptr<Worker> worker;
  for (size_t row = 0; row < job.rows.size(); ++row) {
    if (!worker && !is_late()) worker = std::make_unique<Worker>(job, row, options_);
    std::optional<Result> result = worker ? worker->next(deadline) : std::nullopt;
    if (!result) {
      if (pending_signal != 0) return;
      result = failed_result(
          job, job.rows[row],
          is_late() ? fmt::format("the scenario's time limit of {} s ran out", *timeout) : worker->stop());
      worker.reset();
    }
    result->index = job.rows[row].index;
    if (!take(std::move(*result))) return;
  }
}

}  // namespace cobatch
