// The constants of the numerics contract (docs/numerics.md). Changing one changes stored hashes.
#pragma once

#include <bit>
#include <cstddef>

// Arithmetic is inlined into its caller, so one source takes on the caller's instruction set.
#ifdef __CUDACC__
#define COBATCH_INLINE __host__ __device__ __forceinline__
#else
#define COBATCH_INLINE inline __attribute__((always_inline))
#endif

#ifdef __FAST_MATH__
#error "fast-math lets the compiler reorder sums, which breaks the numerics contract"
#endif

namespace cobatch {

constexpr int kNumericsVersion = 1;

constexpr size_t kProductBlock = 256;  // terms in one chain of fused multiply-adds
constexpr size_t kKeyBlock = 256;      // positions under one softmax maximum
constexpr size_t kSumLanes = 32;       // interleaved partial sums of a row sum

static_assert(std::endian::native == std::endian::little, "hashes and checkpoints are little-endian");

}  // namespace cobatch
