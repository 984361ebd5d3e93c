#pragma once

#include <chrono>
#include <string_view>

namespace cobatch {

// Tells standard error how long work is going: one line that is rewritten on a terminal, and a line now and
// then in a log. Short work stays silent.
class Progress {
 public:
  Progress();

  // A `total` of 0 is work that cannot be counted.
  void show(std::string_view what, size_t done, size_t total);
  void clear() const;  // also what a child process showed

 private:
  bool terminal_;

  std::chrono::steady_clock::time_point next_;
};

}  // namespace cobatch
