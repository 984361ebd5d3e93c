#include "engine/kernels/cpu/isa.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/kernels/reference/reference_ops.h"

namespace cobatch {
namespace {

std::vector<Isa> detect() {
  std::vector<Isa> found{Isa::kScalar};
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) {
    return found;
  }
  found.push_back(Isa::kAvx2);
  if (!__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512bw")) {
    return found;
  }
  found.push_back(Isa::kAvx512);
  if (__builtin_cpu_supports("avx512bf16")) found.push_back(Isa::kAvx512Bf16);
#elif defined(__aarch64__)
  found.push_back(Isa::kNeon);
#endif
  return found;
}

}  // namespace

const std::vector<Isa>& available_isas() {
  static const std::vector<Isa> found = detect();
  return found;
}

bool is_available(Isa isa) { return std::ranges::count(available_isas(), isa) != 0; }

void require_isa(Isa isa) {
  if (is_available(isa)) return;
  throw RunError("this CPU cannot run {}; its best is {}", name_of(isa), name_of(available_isas().back()));
}

std::unique_ptr<Ops> make_cpu_ops(Isa isa, KernelMode mode, Team team) {
  if (isa == Isa::kScalar) return make_reference_ops(mode, team);
  return visit_tuned<std::unique_ptr<Ops>>(isa, [&]<Isa kIsa>() { return make_tuned_ops<kIsa>(mode, team); });
}

}  // namespace cobatch
