#include "harness/record/change.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "engine/base/text.h"

namespace cobatch {
namespace {

std::string locate(const Bits& before, const Bits& now, std::span<const OpDigest> ops) {
  constexpr size_t kDigits = 4;
  constexpr std::array kStages{"the prompt", "the first generated token", "later tokens"};
  if (before.op_digits.size() != now.op_digits.size() ||
      now.op_digits.size() != ops.size() * kStages.size() * kDigits)
    return "";
  for (size_t stage = 0; stage < kStages.size(); ++stage) {
    for (size_t op = 0; op < ops.size(); ++op) {
      const size_t offset = (op * kStages.size() + stage) * kDigits;
      if (before.op_digits.compare(offset, kDigits, now.op_digits, offset, kDigits) == 0) continue;
      if (stage == 2 && op == 0) return ", late in the answer, where other tokens then hide the first op";
      const Point& point = ops[op].point;
      return fmt::format(", first at {}op {}, in {}",
                         point.layer ? fmt::format("layer {}, ", *point.layer) : "", point.op,
                         kStages[stage]);
    }
  }
  return "";
}

std::string verdict_with_causes(Verdict verdict, std::span<const Cause> causes) {
  std::vector<std::string> names;
  for (const Cause cause : causes) names.emplace_back(name_of(cause));
  std::ranges::sort(names);
  return names.empty() ? std::string(name_of(verdict))
                       : fmt::format("{} ({})", name_of(verdict), join_words(names));
}

}  // namespace

Bits bits_in(const Result& result, int numerics) {
  Bits bits{numerics, result.scenario_hash, result.model_hash, result.hash, result.answer_hash, ""};
  for (const OpDigest& op : result.ops) bits.op_digits += op.digits;
  return bits;
}

std::optional<std::string> describe_change(const Bits& before, const Result& now, int numerics) {
  const Bits after = bits_in(now, numerics);
  if (before.hash == after.hash) return std::nullopt;
  std::vector<std::string> changed;
  if (before.numerics != after.numerics)
    changed.push_back(fmt::format("the numerics version (from {} to {})", before.numerics, after.numerics));
  if (before.model != after.model) changed.emplace_back("the model");
  if (before.scenario != after.scenario) changed.emplace_back("the scenario");
  const std::string hashes = fmt::format("hash {:.8} became {:.8}", before.hash, after.hash);
  if (!changed.empty()) return fmt::format("{}: {} changed", hashes, join_words(changed));
  if (before.answer_hash != after.answer_hash && std::ranges::any_of(now.probes, &ProbeRow::ended)) {
    return fmt::format("{}{}. A probe stopped at the end token; with ignore_eos = true it would go on",
                       hashes, locate(before, after, now.ops));
  }
  return fmt::format("{}: only the bits changed{}; {}", hashes, locate(before, after, now.ops),
                     before.answer_hash == after.answer_hash ? "tokens and logits are the same"
                                                             : "it reaches the logits or tokens");
}

std::optional<std::string> describe_change(Verdict verdict, std::span<const Cause> causes,
                                           const Result& now) {
  const std::string before = verdict_with_causes(verdict, causes);
  const std::string after = verdict_with_causes(now.verdict, now.causes);
  if (before == after) return std::nullopt;
  return fmt::format("{} became {}", before, after);
}

}  // namespace cobatch
