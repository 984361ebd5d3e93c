#include "tests/cuda/shim/blocks.h"

#include <bit>
#include <cstring>
#include <vector>

#include "engine/base/error.h"
#include "engine/kernels/cuda/device/kernels.h"
#include "tests/cuda/shim/fiber.h"

namespace cobatch::shim {
namespace {

using cuda::kWarp;

constexpr size_t kMostSharedBytes = size_t{99} << 10;  // of compute capability 8.6, the least since 8.0
constexpr size_t kCopyBytes = 16;

enum class Stop : uint8_t { kEnd, kWarpBarrier, kShuffle, kBlockBarrier };

struct Copy {
  void* to;
  const void* from;
  size_t group;
};

void serve_launches();

struct Thread {
  Fiber fiber{serve_launches};
  Stop stop = Stop::kEnd;
  uint32_t value = 0;  // offered to a shuffle, then received from it
  uint32_t source_lane = 0;
  std::vector<Copy> copies;
  size_t commits = 0;
};

struct Launch {
  FunctionRef<void(std::byte*)> kernel;
  uint32_t size;
  bool reversed;
  std::byte* shared = nullptr;
  uint32_t block = 0;
  uint32_t thread = 0;
  const char* fault = nullptr;

  size_t in_turn(size_t index, size_t count) const { return reversed ? count - 1 - index : index; }
};

std::vector<Thread> threads(cuda::kBlockThreads);
Launch* current = nullptr;

Thread& self() { return threads[current->thread]; }

void stop_at(Stop stop) {
  self().stop = stop;
  Fiber::yield();
}

void serve_launches() {
  for (;;) {
    self().copies.clear();
    current->kernel(current->shared);
    stop_at(Stop::kEnd);
  }
}

// Leaves threads in the middle of a kernel, so they start afresh.
[[noreturn]] void fail(const char* fault) {
  threads = std::vector<Thread>(threads.size());
  throw RunError("in block {} of a kernel, {}", current->block, fault);
}

// To its end or the block's next barrier.
Stop run_warp(size_t warp) {
  Thread* lanes = &threads[warp * kWarp];
  for (;;) {
    for (uint32_t i = 0; i < kWarp; ++i) {
      current->thread = warp * kWarp + current->in_turn(i, kWarp);
      self().fiber.resume();
    }
    if (current->fault != nullptr) fail(current->fault);
    const Stop stop = lanes[0].stop;
    uint32_t offered[kWarp];
    for (uint32_t lane = 0; lane < kWarp; ++lane) {
      if (lanes[lane].stop != stop) fail("some lanes of a warp miss a barrier or a shuffle");
      offered[lane] = lanes[lane].value;
    }
    if (stop == Stop::kEnd || stop == Stop::kBlockBarrier) return stop;
    for (uint32_t lane = 0; lane < kWarp; ++lane) lanes[lane].value = offered[lanes[lane].source_lane];
  }
}

void run_block() {
  const size_t warps = current->size / kWarp;
  for (size_t ended = 0; ended == 0;) {
    for (size_t i = 0; i < warps; ++i) ended += run_warp(current->in_turn(i, warps)) == Stop::kEnd ? 1 : 0;
    if (ended != 0 && ended != warps) fail("some warps miss a barrier");
  }
}

}  // namespace

void run_grid(const cuda::Grid& grid, FunctionRef<void(std::byte*)> kernel) {
  if (grid.blocks == 0 || grid.threads == 0 || grid.threads % kWarp != 0 || grid.threads > threads.size() ||
      grid.shared_bytes > kMostSharedBytes) {
    throw RunError("no GPU runs {} blocks of {} threads with {} shared bytes", grid.blocks, grid.threads,
                   grid.shared_bytes);
  }
  // Turns would alias with a step's even number of launches, so they follow the Thue-Morse sequence.
  static size_t launches = 0;
  std::vector<std::byte> shared(grid.shared_bytes);
  Launch launch{kernel, static_cast<uint32_t>(grid.threads), std::popcount(launches++) % 2 == 1,
                shared.data()};
  current = &launch;
  for (size_t i = 0; i < grid.blocks; ++i) {
    launch.block = launch.in_turn(i, grid.blocks);
    if (!shared.empty()) std::memset(shared.data(), 0xff, shared.size());
    run_block();
  }
  current = nullptr;
}

void run_kernel(const cuda::Grid& grid, const cuda::Call& call) {
  std::visit([&](const auto& own) { run_grid(grid, [&](std::byte* shared) { cuda::run(own, shared); }); },
             call);
}

}  // namespace cobatch::shim

namespace cobatch::cuda {

using shim::current;
using shim::self;
using shim::Stop;

uint32_t thread_index() { return current->thread; }
uint32_t block_index() { return current->block; }
uint32_t block_threads() { return current->size; }
void sync_block() { shim::stop_at(Stop::kBlockBarrier); }
void sync_warp() { shim::stop_at(Stop::kWarpBarrier); }

uint32_t shuffle(uint32_t value, uint32_t lane) {
  self().value = value;
  self().source_lane = lane % kWarp;
  shim::stop_at(Stop::kShuffle);
  return self().value;
}

void require_aligned(const void* address, size_t alignment) {
  if ((reinterpret_cast<uintptr_t>(address) & (alignment - 1)) != 0)
    current->fault = "an address is misaligned";
}

void start_copy(void* shared, const void* global) {
  require_aligned(shared, shim::kCopyBytes);
  require_aligned(global, shim::kCopyBytes);
  std::memset(shared, 0xff, shim::kCopyBytes);
  self().copies.push_back({shared, global, self().commits});
}

void commit_copies() { ++self().commits; }

void await_older_copies() {
  const auto is_due = [](const shim::Copy& copy) { return copy.group + 1 < self().commits; };
  for (const shim::Copy& copy : self().copies) {
    if (is_due(copy)) std::memcpy(copy.to, copy.from, shim::kCopyBytes);
  }
  std::erase_if(self().copies, is_due);
}

}  // namespace cobatch::cuda
