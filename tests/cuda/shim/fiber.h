#pragma once

#include <cstddef>
#include <vector>

namespace cobatch::shim {

// A stack of its own. swapcontext would make two system calls for every shuffle, and blinds ASan.
class Fiber {
 public:
  // `body` never returns.
  explicit Fiber(void (*body)());

  // Runs it until it yields.
  void resume();
  static void yield();

 private:
  static void start();

  void (*body_)();
  std::vector<void*> stack_;
  void** top_;
};

}  // namespace cobatch::shim
