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
  // Runs of neighbouring items keep a thread's reads sequential; many runs absorb a slow thread. An eager
  // team deals them out instead, or the first thread could finish small work before the others wake.
  const auto run_length = static_cast<int>(std::clamp<size_t>(count / (threads_ * 16), 1, 1024));
  omp_set_schedule(eager_ ? omp_sched_static : omp_sched_dynamic, run_length);
  std::atomic<size_t> failed_item = count;
  std::exception_ptr failure;
#pragma omp parallel num_threads(threads_)
  {
    const size_t thread = omp_get_thread_num();
    if (thread == 0) widest_ = std::max<size_t>(widest_, omp_get_num_threads());
#pragma omp for schedule(runtime) nowait
    for (size_t item = 0; item < count; ++item) {
      if (item > failed_item.load(std::memory_order_relaxed)) continue;
      try {
        work(item, thread);
      } catch (...) {
#pragma omp critical
        if (item < failed_item) {
          failed_item = item;
          failure = std::current_exception();
        }
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace cobatch
