#pragma once

#include <chrono>

namespace cobatch {

// Seconds on a clock that never jumps, and that all processes share.
inline double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace cobatch
