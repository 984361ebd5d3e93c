#pragma once

#include <array>
#include <optional>

#include "harness/checks/hunt/hunt.h"
#include "tests/faults/faults.h"

namespace cobatch {

std::vector<Fault> all_faults();

// Each doubling in the fault's range is equally likely.
size_t draw_threshold(const Fault& fault, uint64_t seed);

// How a default hunt fared on the tiny preset.
struct HuntScore {
  Hunt hunt;
  std::optional<Result> replay;  // of the scenario that it wrote
  bool named = false;            // whether that names one of the fault's culprits
  bool minimal = false;          // whether the scenario passes without any one of its requests
};
HuntScore score_hunt(const Fault& fault, size_t threshold, const HuntOptions& options);

// Whether each of the tests of vLLM and SGLang, as reimplemented here, notices the fault.
constexpr std::array kRecipeNames{"vLLM needle", "vLLM together", "SGLang single", "SGLang prefix"};
std::array<bool, kRecipeNames.size()> score_recipes(const Fault& fault, size_t threshold, uint64_t seed);

}  // namespace cobatch
