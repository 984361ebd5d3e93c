#pragma once

#include <cstddef>

#include "engine/base/function_ref.h"

namespace cobatch {

// The number of threads to use when the user names none. Honours CPU affinity and OMP_NUM_THREADS.
size_t default_threads();

// Divides independent items of work among threads.
class Team {
 public:
  // Unless `eager`, work too small to repay waking the threads stays on the calling one.
  explicit Team(size_t threads, bool eager = false) : threads_(threads), eager_(eager) {}

  // Calls work(item, thread) for each item below `count`, with thread < size(). `cost` is a rough number of
  // multiply-adds for all items. If items throw, the exception of the lowest one is rethrown.
  void run(size_t count, size_t cost, FunctionRef<void(size_t, size_t)> work);
  void run(size_t count, FunctionRef<void(size_t, size_t)> work) { run(count, kWorthSharing, work); }

  size_t size() const { return threads_; }

  // The most threads that the runtime has really granted, which OMP_THREAD_LIMIT can hold below size().
  size_t widest() const { return widest_; }

 private:
  static constexpr size_t kWorthSharing = size_t{1} << 18;

  size_t threads_;
  bool eager_;
  size_t widest_ = 1;
};

}  // namespace cobatch
