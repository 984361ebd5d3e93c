#include "harness/targets/process/child.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

#include "engine/base/error.h"

namespace cobatch {
namespace {

constexpr int kPollMilliseconds = 20;

}  // namespace

bool send_all(int channel, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::send(channel, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

Child::Child(FunctionRef<void(int)> work) {
  int ends[2];
  std::fflush(nullptr);
  const pid_t parent = getpid();
  pid_ = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
  if (pid_ < 0) throw RunError("cannot start a process: {}", std::strerror(errno));
  if (pid_ == 0) {
    close(ends[0]);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent)
      [&]() noexcept { work(ends[1]); }();  // it must not unwind into the parent's work
    std::fflush(nullptr);
    _exit(0);
  }
  close(ends[1]);
  channel_ = ends[0];
}

Child::~Child() {
  stop();
  close(channel_);
}

// Waits a moment for more. False once the child has ended and all that it wrote has been read. The end of the
// channel tells nothing, since a process that the child started may hold it open.
bool Child::receive() {
  pollfd waiting{channel_, POLLIN, 0};
  const bool ready = poll(&waiting, 1, status_ ? 0 : kPollMilliseconds) > 0;
  char bytes[1 << 16];
  if (const ssize_t count = ready ? read(channel_, bytes, sizeof bytes) : 0; count > 0) {
    unread_.append(bytes, count);
    return true;
  }
  if (status_) return false;
  if (ready) usleep(200);
  if (int status = 0; waitpid(pid_, &status, WNOHANG) != 0) status_ = status;
  return true;
}

bool Child::send(std::string_view bytes, Patience patient) {
  while (!bytes.empty() && patient()) {
    pollfd waiting{channel_, POLLOUT, 0};
    poll(&waiting, 1, kPollMilliseconds);
    const ssize_t count = ::send(channel_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0 && errno != EAGAIN && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return bytes.empty();
}

std::optional<std::string> Child::next_line(Patience patient) {
  size_t end = unread_.find('\n');
  while (end == std::string::npos) {
    const size_t searched = unread_.size();
    if (!patient() || !receive()) return std::nullopt;
    end = unread_.find('\n', searched);
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

bool Child::finish(Patience patient) {
  shutdown(channel_, SHUT_WR);
  while (receive()) {
    if (!status_ && !patient()) return false;
  }
  return true;
}

int Child::stop() {
  if (!status_) {
    kill(pid_, SIGKILL);
    waitpid(pid_, &status_.emplace(), 0);
  }
  return *status_;
}

std::string Child::stop_and_describe() {
  const int status = stop();
  if (!WIFSIGNALED(status)) return fmt::format("it ended with status {}", WEXITSTATUS(status));
  return fmt::format("it crashed: {}{}", strsignal(WTERMSIG(status)),
                     WTERMSIG(status) == SIGKILL ? ", perhaps for lack of memory" : "");
}

}  // namespace cobatch
