#include "engine/base/team.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>

namespace cobatch {

size_t default_threads() { return omp_get_max_threads(); }

void Team::run(size_t count, size_t cost, FunctionRef<void(size_t, size_t)> work) {
  if (threads_ == 1 || count <= 1 || (cost < kWorthSharing && !eager_)) {
    for (size_t item = 0; item < count; ++item) work(item, 0);
    return;
  }
  // Runs of neighbouring items keep a thread's reads sequential. They shrink toward the end, so that the
  // threads finish together. An eager team deals items out instead, or the first thread could finish small
  // work before the others wake.
  std::atomic<size_t> taken = 0;
  std::atomic<size_t> failed_item = count;
  std::exception_ptr failure;
  const auto attempt = [&](size_t item, size_t thread) {
    try {
      if (item < failed_item.load(std::memory_order_relaxed)) work(item, thread);
    } catch (...) {
#pragma omp critical
      if (item < failed_item) {
        failed_item = item;
        failure = std::current_exception();
      }
    }
  };
#pragma omp parallel num_threads(threads_)
  {
    const size_t thread = omp_get_thread_num();
    const size_t granted = omp_get_num_threads();
    if (thread == 0) widest_ = std::max(widest_, granted);
    for (size_t item = thread; eager_ && item < count; item += granted) attempt(item, thread);
    for (size_t seen = 0; !eager_ && (seen = taken.load(std::memory_order_relaxed)) < count;) {
      const size_t length = 1 + (count - seen) / (4 * granted);
      const size_t first = taken.fetch_add(length, std::memory_order_relaxed);
      for (size_t item = first; item < std::min(count, first + length); ++item) attempt(item, thread);
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace cobatch
