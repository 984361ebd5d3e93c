#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/names.h"
#include "engine/base/team.h"
#include "engine/kernels/ops.h"
#include "engine/kernels/sum_order.h"

namespace cobatch {

enum class Isa : uint8_t { kScalar, kAvx2, kAvx512, kAvx512Bf16, kNeon };
constexpr auto enum_names(Isa) { return spellings("scalar", "avx2", "avx512", "avx512bf16", "neon"); }

// What this CPU can run, slowest first.
const std::vector<Isa>& available_isas();
bool is_available(Isa isa);

// Both throw a RunError if this CPU lacks the instruction set.
void require_isa(Isa isa);
std::unique_ptr<Ops> make_cpu_ops(Isa isa, KernelMode mode, Team team);

// Defined by tuned_ops.cpp, which is compiled once for each instruction set.
template <Isa>
std::unique_ptr<Ops> make_tuned_ops(KernelMode mode, Team team);

// Calls visit<isa>(), for any instruction set of this architecture but the scalar one.
template <class Result, class Visit>
Result visit_tuned(Isa isa, const Visit& visit) {
  require_isa(isa);
#if defined(__x86_64__)
  if (isa == Isa::kAvx2) return visit.template operator()<Isa::kAvx2>();
  if (isa == Isa::kAvx512) return visit.template operator()<Isa::kAvx512>();
  if (isa == Isa::kAvx512Bf16) return visit.template operator()<Isa::kAvx512Bf16>();
#elif defined(__aarch64__)
  if (isa == Isa::kNeon) return visit.template operator()<Isa::kNeon>();
#endif
  throw RunError("there are no tuned kernels for {}", name_of(isa));
}

}  // namespace cobatch
