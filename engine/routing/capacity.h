#pragma once

#include <cstddef>
#include <limits>

#include "engine/base/names.h"

namespace cobatch {

// How a system turns the size of a group of tokens into slots per expert. docs/routing.md lists them.
enum class Formula : unsigned char {
  kNone,
  kDeepSpeed,
  kMegatron,
  kCapacityAware,
  kVmoe,
  kShare,
  kMesh,
  kLingvo,
  kFlaxformer,
  kFraction,
  kFixed
};
constexpr auto enum_names(Formula) {
  return spellings("none", "deepspeed", "megatron", "capacity-aware", "vmoe", "share", "mesh", "lingvo",
                   "flaxformer", "fraction", "fixed");
}

constexpr size_t kUnlimited = std::numeric_limits<size_t>::max();

struct Capacity {
  Formula formula = Formula::kNone;
  double factor = 1.0;  // for kFraction the share of the tokens, for kFixed the slots
  size_t minimum = 0;

  bool limited() const { return formula != Formula::kNone; }
  size_t slots(size_t tokens, size_t experts, size_t top_k) const;
};

}  // namespace cobatch
