#include "harness/cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include "harness/report/console.h"

namespace cobatch {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

Progress::Progress()
    : terminal_(isatty(STDERR_FILENO) != 0),
      next_(steady_clock::now() + milliseconds(terminal_ ? 0 : 5000)) {}

void Progress::show(std::string_view what, size_t done, size_t total) {
  const bool starting = terminal_ && done == 0;
  if (steady_clock::now() < next_ && !starting) return;
  next_ = steady_clock::now() + milliseconds(terminal_ ? 100 : 10'000);
  const std::string line =
      fmt::format("{:.56}{}", printable(what), total == 0 ? "" : fmt::format(": {}/{}", done, total));
  fmt::print(stderr, "{}{}{}", terminal_ ? "\r\x1b[K" : "", line, terminal_ ? "" : "\n");
}

void Progress::clear() const {
  if (terminal_) std::fputs("\r\x1b[K", stderr);
}

}  // namespace cobatch
