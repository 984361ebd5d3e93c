// All that the kernels use of CUDA. Under any other compiler these are only declared, so that a test can run
// the same kernels on the host.
#pragma once

#include <cstdint>
#include <cstring>

#include "engine/kernels/cuda/calls.h"

#ifdef __CUDACC__
#define COBATCH_DEVICE __device__ __forceinline__
#define COBATCH_PRAGMA(text) _Pragma(#text)
#define COBATCH_UNROLL(...) COBATCH_PRAGMA(unroll __VA_ARGS__)
#else
#define COBATCH_DEVICE inline
#define COBATCH_UNROLL(...)
#endif

namespace cobatch::cuda {

// What one instruction loads.
template <class T>
struct alignas(16) Wide {
  T at[16 / sizeof(T)];
};

#ifdef __CUDACC__

COBATCH_DEVICE uint32_t thread_index() { return threadIdx.x; }
COBATCH_DEVICE uint32_t block_index() { return blockIdx.x; }
COBATCH_DEVICE uint32_t block_threads() { return blockDim.x; }
COBATCH_DEVICE void sync_block() { __syncthreads(); }
COBATCH_DEVICE void sync_warp() { __syncwarp(); }
COBATCH_DEVICE uint32_t shuffle(uint32_t value, uint32_t lane) { return __shfl_sync(~0U, value, lane); }

COBATCH_DEVICE void start_copy(void* shared, const void* global) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address),
               "l"(__cvta_generic_to_global(global))
               : "memory");
}
COBATCH_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
COBATCH_DEVICE void await_older_copies() { asm volatile("cp.async.wait_group 1;" ::: "memory"); }

template <class T>
COBATCH_DEVICE T load(const void* address) {
  return *static_cast<const T*>(address);
}
COBATCH_DEVICE void store_wide(void* address, Wide<uint32_t> value) {
  *static_cast<Wide<uint32_t>*>(address) = value;
}

#else

uint32_t thread_index();
uint32_t block_index();
uint32_t block_threads();

// Every thread of the block, or of the warp, must get there.
void sync_block();
void sync_warp();
uint32_t shuffle(uint32_t value, uint32_t lane);  // that lane's value, modulo 32

// Copies 16 aligned bytes in the background. A commit closes a group of them, and await_older_copies waits
// for all of this thread's groups but the newest.
void start_copy(void* shared, const void* global);
void commit_copies();
void await_older_copies();

void require_aligned(const void* address, size_t alignment);

template <class T>
T load(const void* address) {
  require_aligned(address, alignof(T));
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}
inline void store_wide(void* address, Wide<uint32_t> value) {
  require_aligned(address, sizeof value);
  std::memcpy(address, &value, sizeof value);
}

#endif

COBATCH_DEVICE uint32_t lane_index() { return thread_index() % kWarp; }
COBATCH_DEVICE uint32_t warp_index() { return thread_index() / kWarp; }

COBATCH_DEVICE float shuffle(float value, uint32_t lane) { return float_of(shuffle(bits_of(value), lane)); }
COBATCH_DEVICE uint64_t shuffle(uint64_t value, uint32_t lane) {
  const uint64_t high = shuffle(static_cast<uint32_t>(value >> 32), lane);
  return high << 32 | shuffle(static_cast<uint32_t>(value), lane);
}

// std::min takes references, which device code cannot have to a constant.
template <class T>
COBATCH_DEVICE T least(T first, T second) {
  return second < first ? second : first;
}

template <class T>
COBATCH_DEVICE T* row_of(RowsOf<T> rows, size_t row) {
  return rows.data + row * rows.stride;
}

// The operands of a pair: the even one is in the low half.
COBATCH_DEVICE float even_of(uint32_t pair) { return float_of(pair << 16); }
COBATCH_DEVICE float odd_of(uint32_t pair) { return float_of(pair & 0xffff0000U); }

}  // namespace cobatch::cuda
