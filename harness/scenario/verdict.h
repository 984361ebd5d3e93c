// The words that scenarios expect and results report.
#pragma once

#include <cstdint>

#include "engine/base/names.h"

namespace cobatch {

enum class Verdict : uint8_t { kInvariant, kDependent, kNondeterministic, kInconclusive };
constexpr auto enum_names(Verdict) {
  return spellings("invariant", "dependent", "nondeterministic", "inconclusive");
}

// How far a difference reaches.
enum class Depth : uint8_t { kNone, kTensors, kLogits, kTokens };
constexpr auto enum_names(Depth) { return spellings("none", "tensors", "logits", "tokens"); }

enum class Cause : uint8_t {
  kCapacity,
  kKernel,
  kBiasUpdate,
  kRandomness,
  kMixing,
  kLookahead,
  kRouter,
  kCache,
  kSampler,
  kUnknown,
  kBatch,  // this and the next are all that can be told from outside an engine
  kSchedule,
  kCombine
};
constexpr auto enum_names(Cause) {
  return spellings("capacity", "kernel", "bias-update", "randomness", "mixing", "lookahead", "router",
                   "cache", "sampler", "unknown", "batch", "schedule", "combine");
}

// What a row's cases run on.
enum class TargetKind : uint8_t { kEngine, kServer, kProgram };
constexpr auto enum_names(TargetKind) { return spellings("engine", "server", "program"); }

}  // namespace cobatch
