#include "harness/checks/kernel/runner.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstring>

#include "engine/base/function_ref.h"
#include "harness/checks/kernel/examine.h"
#include "harness/targets/process/child.h"
#include "harness/targets/process/clock.h"

namespace cobatch::kernel {
namespace {

constexpr double kFirstCallAllowance = 10;

// The first byte of a child's reply.
constexpr char kDone = 'D';
constexpr char kBadInput = 'I';
constexpr char kCouldNotRun = 'R';

// What the child is doing, in memory that the parent shares.
struct Board {
  std::atomic<double> deadline = INFINITY;
  double allowed = 0;
  size_t calls = 0;
  bool in_call = false;
  Batch batch;

  void allow(double seconds) {
    allowed = seconds;
    deadline = steady_seconds() + seconds;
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
    Child child([&](int channel) {
      dup2(STDERR_FILENO, STDOUT_FILENO);  // what a kernel prints is no result
      if (!send_all(channel, answer(work))) _exit(1);
    });
    const std::string reply = await(child);
    if (reply[0] == kBadInput) throw InputError("{}", reply.substr(1));
    if (reply[0] == kCouldNotRun) throw RunError("{}", reply.substr(1));
    return reply.substr(1);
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
    }
  }

  std::string await(Child& child) const {
    if (!child.finish([&] { return steady_seconds() <= board_->deadline; }))
      throw Broken(fmt::format("hung: no return within {:g} s (see --timeout)", board_->allowed));
    const int status = child.stop();
    if (WIFSIGNALED(status)) throw Broken(fmt::format("crashed ({})", strsignal(WTERMSIG(status))));
    if (WEXITSTATUS(status) != 0 || child.unread().empty())
      throw Broken(fmt::format("exited with status {}", WEXITSTATUS(status)));
    return child.unread();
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
