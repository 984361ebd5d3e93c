// Sets Highway up for the one instruction set that the build names with COBATCH_TARGET_*.
//
// Only code between COBATCH_BEGIN_TARGET and COBATCH_END_TARGET gets that instruction set, and it lives in a
// namespace of its own. With a compiler flag instead, the linker could hand an AVX-512 copy of a shared
// inline function to a CPU that lacks it.
#pragma once

#if defined(COBATCH_TARGET_AVX2)
#define HWY_BASELINE_TARGETS HWY_AVX2
#define COBATCH_ISA kAvx2
#define COBATCH_TARGET avx2
#elif defined(COBATCH_TARGET_AVX512)
#define HWY_BASELINE_TARGETS HWY_AVX3
#define COBATCH_ISA kAvx512
#define COBATCH_TARGET avx512
#elif defined(COBATCH_TARGET_AVX512BF16)
#define HWY_BASELINE_TARGETS HWY_AVX3
#define COBATCH_ISA kAvx512Bf16
#define COBATCH_TARGET avx512bf16
#elif defined(COBATCH_TARGET_NEON)
#define COBATCH_ISA kNeon
#define COBATCH_TARGET neon
#endif

#define HWY_COMPILE_ONLY_STATIC
#include <hwy/highway.h>

#ifdef COBATCH_TARGET_AVX512BF16
#define COBATCH_BEGIN_TARGET \
  HWY_PUSH_ATTRIBUTES("avx2,fma,f16c,bmi,bmi2,aes,pclmul,avx512vl,avx512dq,avx512bw,avx512bf16")
#define COBATCH_END_TARGET HWY_POP_ATTRIBUTES
#else
#define COBATCH_BEGIN_TARGET HWY_BEFORE_NAMESPACE();
#define COBATCH_END_TARGET HWY_AFTER_NAMESPACE();
#endif

static_assert(HWY_NATIVE_FMA, "without FMA, Highway's MulAdd rounds twice");
