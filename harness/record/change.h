// What changed between an earlier result and a later one, for recorded hashes and for diff alike.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "harness/record/record.h"

namespace cobatch {

// A result's hash, with all that can explain a change of it.
struct Bits {
  int numerics = kNumericsVersion;
  std::string scenario;
  std::string model;
  std::string hash;
  std::string answer_hash;
  std::string op_digits;  // OpDigest::digits of all ops, joined
};

Bits bits_in(const Result& result, int numerics = kNumericsVersion);

// Nothing if the hashes are equal. Else whether the numerics version, the model or the scenario changed, or
// only the bits, and then at which op first.
std::optional<std::string> describe_change(const Bits& before, const Result& now,
                                           int numerics = kNumericsVersion);

// Nothing if the verdicts and the sets of causes are equal.
std::optional<std::string> describe_change(Verdict verdict, std::span<const Cause> causes, const Result& now);

}  // namespace cobatch
