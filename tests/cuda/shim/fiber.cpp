#include "tests/cuda/shim/fiber.h"

#include "tests/cuda/shim/sanitizer.h"

// Saves the registers that an x86-64 call must keep, notes the stack in *from, and returns on the stack `to`.
extern "C" void cobatch_switch_stack(void*** from, void** to);
asm(R"(
  .pushsection .text
  .globl cobatch_switch_stack
cobatch_switch_stack:
  .irp reg, rbp, rbx, r12, r13, r14, r15
  push %\reg
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp reg, r15, r14, r13, r12, rbx, rbp
  pop %\reg
  .endr
  ret
  .popsection
)");

namespace cobatch::shim {
namespace {

constexpr size_t kStackWords = 8192;
constexpr size_t kSavedRegisters = 6;

struct Extent {
  const void* bottom = nullptr;
  size_t bytes = 0;
};

Fiber* running = nullptr;
void** resumer_top = nullptr;
Extent resumer_stack;

// ASan has to be told of each switch.
#ifdef COBATCH_ASAN
void leave(void** frames, Extent to) { __sanitizer_start_switch_fiber(frames, to.bottom, to.bytes); }
void arrive(void* frames, Extent& from) {
  __sanitizer_finish_switch_fiber(frames, &from.bottom, &from.bytes);
}
#else
void leave(void**, Extent) {}
void arrive(void*, Extent&) {}
#endif

}  // namespace

Fiber::Fiber(void (*body)())
    : body_(body), stack_(kStackWords), top_(&stack_[kStackWords - 2 - kSavedRegisters]) {
  top_[kSavedRegisters] = reinterpret_cast<void*>(start);
}

void Fiber::start() {
  arrive(nullptr, resumer_stack);
  running->body_();
}

void Fiber::resume() {
  running = this;
  void* frames = nullptr;
  Extent own{static_cast<void*>(stack_.data()), kStackWords * sizeof(void*)};
  leave(&frames, own);
  cobatch_switch_stack(&resumer_top, top_);
  arrive(frames, own);
}

void Fiber::yield() {
  void* frames = nullptr;
  leave(&frames, resumer_stack);
  cobatch_switch_stack(&running->top_, resumer_top);
  arrive(frames, resumer_stack);
}

}  // namespace cobatch::shim
