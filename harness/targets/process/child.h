#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/base/function_ref.h"

namespace cobatch {

// Whether all of it was written. A closed channel raises no signal.
bool send_all(int channel, std::string_view bytes);

// A forked process and a two-way channel to it. It dies with this object, or with this process.
class Child {
 public:
  using Patience = FunctionRef<bool()>;  // asked now and then during a wait; false ends the wait

  // The child runs `work` with its end of the channel, and nothing after it.
  explicit Child(FunctionRef<void(int channel)> work);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // False if the child ended, or the patience did.
  bool send(std::string_view bytes, Patience patient);
  std::optional<std::string> next_line(Patience patient);

  // Ends the child's input, and waits for it to end. Its last words are then in unread().
  bool finish(Patience patient);

  const std::string& unread() const { return unread_; }

  // Kills the child if it still runs, and returns its status as waitpid gives it.
  int stop();

  // As stop, but says how it ended, such as "it ended with status 1".
  std::string stop_and_describe();

 private:
  bool receive();

  pid_t pid_ = -1;
  int channel_ = -1;
  std::optional<int> status_;
  std::string unread_;
};

}  // namespace cobatch
