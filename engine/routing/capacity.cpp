#include "engine/routing/capacity.h"

#include <algorithm>
#include <cmath>

namespace cobatch {
namespace {

// Each expression keeps its system's order and precision: 50 tokens on 4 experts at factor 1.2 get 16 slots
// from DeepSpeed and 15 from Megatron.
double apply(Formula formula, double f, double tokens, double experts, double k) {
  const auto up4 = [](double slots) { return 4 * std::ceil(slots / 4); };
  switch (formula) {
    case Formula::kDeepSpeed:
      return std::ceil(static_cast<float>(tokens / experts) * static_cast<float>(f * k));
    case Formula::kMegatron:
      return std::ceil(tokens * k / experts * f);
    case Formula::kCapacityAware:
      return std::ceil(f * k * (tokens / experts));
    case Formula::kVmoe:
      return up4(std::ceil(tokens * k * f / experts));
    case Formula::kShare:
      return k * std::floor(f * std::ceil(tokens / experts));
    case Formula::kMesh:
      return std::min(tokens, std::floor(tokens * f / experts));
    case Formula::kLingvo:
      return up4(std::max(1.0, std::floor(tokens * f / experts)));
    case Formula::kFlaxformer:
      return std::nearbyint(f * tokens / experts);
    case Formula::kFraction:
      return std::ceil(f * tokens);
    case Formula::kFixed:
    case Formula::kNone:
      break;
  }
  return f;
}

}  // namespace

size_t Capacity::slots(size_t tokens, size_t experts, size_t top_k) const {
  if (!limited()) return kUnlimited;
  const double exact = apply(formula, factor, static_cast<double>(tokens), static_cast<double>(experts),
                             static_cast<double>(top_k));
  return std::max(minimum, static_cast<size_t>(std::min(exact, 0x1p53)));
}

}  // namespace cobatch
