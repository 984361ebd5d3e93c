#include "harness/checks/kernel/runner.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "engine/base/function_ref.h"
#include "harness/checks/kernel/examine.h"

namespace cobatch::kernel {
namespace {

constexpr double kFirstCallAllowance = 10;

// The first byte of a child's reply.
constexpr char kDone = 'D';
constexpr char kBadInput = 'I';
constexpr char kCouldNotRun = 'R';

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// What the child is doing, in memory that the parent shares.
struct Board {
  std::atomic<double> deadline = INFINITY;
  double allowed = 0;
  size_t calls = 0;
  bool in_call = false;
  Batch batch;

  void allow(double seconds) {
    allowed = seconds;
    deadline = now() + seconds;
  }
};

// The child died or hung. The message completes "it ...".
struct Broken : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using Work = FunctionRef<std::string(Kernel&, const Watcher&)>;

class Isolated final : public Runner {
 public:
  Isolated(std::function<std::unique_ptr<Kernel>()> open, double timeout)
      : open_(std::move(open)), timeout_(timeout) {
    void* shared = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) throw RunError("out of memory");
    board_ = static_cast<Board*>(shared);
  }
  Isolated(const Isolated&) = delete;
  Isolated& operator=(const Isolated&) = delete;
  ~Isolated() override { munmap(board_, sizeof(Board)); }

  Description describe() const override {
    try {
      return deserialise<Description>(
          in_child([](Kernel& kernel, const Watcher&) { return serialise(kernel.describe()); }),
          "the kernel's process");
    } catch (const Broken& broken) {
      throw RunError("while the library was loading, it {}", broken.what());
    }
  }

  Result examine(const Job& job) override {
    try {
      return deserialise<Result>(in_child([&](Kernel& kernel, const Watcher& watcher) {
                                   return serialise(kernel::examine(kernel, job, watcher));
                                 }),
                                 "the kernel's process");
    } catch (const Broken& broken) {
      if (board_->calls == 0) throw RunError("before its first call, the kernel's process {}", broken.what());
      return broken_result(job, board_->batch,
                           broken.what() + std::string(board_->in_call ? "" : " soon after returning"));
    }
  }

  std::string dump_calls(const Job& job, const Finding& finding) override {
    try {
      return in_child([&](Kernel& kernel, const Watcher& watcher) {
        return kernel::dump_calls(kernel, job, finding, watcher);
      });
    } catch (const Broken& broken) {
      throw RunError("while the failing call was being saved, the kernel {}", broken.what());
    }
  }

 private:
  std::string in_child(Work work) const {
    new (board_) Board;
    int ends[2];
    std::fflush(nullptr);
    const pid_t parent = getpid();
    const pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) throw RunError("cannot start a process: {}", std::strerror(errno));
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      dup2(STDERR_FILENO, STDOUT_FILENO);  // what a kernel prints is no result
      const bool sent = getppid() == parent && send(ends[1], answer(work));
      std::fflush(nullptr);
      _exit(sent ? 0 : 1);
    }
    close(ends[1]);
    const std::string reply = await(child, ends[0]);
    if (reply[0] == kBadInput) throw InputError("{}", reply.substr(1));
    if (reply[0] == kCouldNotRun) throw RunError("{}", reply.substr(1));
    return reply.substr(1);
  }

  static bool send(int pipe, const std::string& reply) {
    std::FILE* stream = fdopen(pipe, "w");
    return std::fwrite(reply.data(), 1, reply.size(), stream) == reply.size() && std::fclose(stream) == 0;
  }

  std::string answer(Work work) const {
    try {
      board_->allow(kFirstCallAllowance * timeout_);
      const std::unique_ptr<Kernel> kernel = open_();
      board_->deadline = INFINITY;
      return kDone + work(*kernel, [&](const Batch* batch) {
               board_->in_call = batch != nullptr;
               board_->deadline = INFINITY;
               if (batch == nullptr) return;
               board_->batch = *batch;
               board_->allow(board_->calls++ == 0 ? kFirstCallAllowance * timeout_ : timeout_);
             });
    } catch (const InputError& error) {
      return kBadInput + std::string(error.what());
    } catch (const std::exception& error) {
      return kCouldNotRun + std::string(error.what());
    } catch (...) {
      std::abort();  // the child must not unwind into the parent's work
    }
  }

  // The end of the pipe tells nothing, since a process that the kernel started may hold it open.
  std::string await(pid_t child, int pipe) const {
    std::string reply;
    std::vector<char> chunk(size_t{1} << 16);
    int status = 0;
    bool hung = false;
    for (bool ended = false;;) {
      pollfd waiting{pipe, POLLIN, 0};
      const bool ready = poll(&waiting, 1, ended ? 0 : 20) > 0;
      const ssize_t count = ready ? read(pipe, chunk.data(), chunk.size()) : 0;
      if (count > 0) {
        reply.append(chunk.data(), count);
        continue;
      }
      if (ended) break;
      if (ready) usleep(200);
      hung = now() > board_->deadline;
      if (hung) kill(child, SIGKILL);
      ended = waitpid(child, &status, hung ? 0 : WNOHANG) != 0;
    }
    close(pipe);
    if (hung) throw Broken(fmt::format("hung: no return within {:g} s (see --timeout)", board_->allowed));
    if (WIFSIGNALED(status)) throw Broken(fmt::format("crashed ({})", strsignal(WTERMSIG(status))));
    if (WEXITSTATUS(status) != 0 || reply.empty())
      throw Broken(fmt::format("exited with status {}", WEXITSTATUS(status)));
    return reply;
  }

  std::function<std::unique_ptr<Kernel>()> open_;
  double timeout_;
  Board* board_;
};

}  // namespace

std::unique_ptr<Runner> run_isolated(std::function<std::unique_ptr<Kernel>()> open, double timeout_seconds) {
  return std::make_unique<Isolated>(std::move(open), timeout_seconds);
}

}  // namespace cobatch::kernel
