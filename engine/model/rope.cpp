#include "engine/model/rope.h"

#include <algorithm>
#include <numbers>

#include "engine/numerics/math.h"

namespace cobatch {
namespace {

// How much of its own frequency a pair keeps; the rest is divided by the factor.
float share_kept(const RopeConfig& config, float frequency) {
  if (config.scaling == RopeScaling::kLinear) return 0.0F;
  const float turns = config.original_context * frequency / (2 * std::numbers::pi_v<float>);
  return std::clamp((turns - config.low_turns) / (config.high_turns - config.low_turns), 0.0F, 1.0F);
}

}  // namespace

Rope::Rope(const RopeConfig& config, size_t dims) {
  for (size_t even = 0; even < dims; even += 2) {
    float frequency =
        math::exp(-math::log(config.theta) * (static_cast<float>(even) / static_cast<float>(dims)));
    if (config.scaling != RopeScaling::kDefault) {
      const float kept = share_kept(config, frequency);
      frequency = (1.0F - kept) * frequency / config.factor + kept * frequency;
    }
    frequencies_.push_back(frequency);
  }
}

void Rope::angles(size_t position, std::span<float> out) const {
  for (size_t pair = 0; pair < frequencies_.size(); ++pair) {
    const math::SinCos turn = math::sincos(static_cast<float>(position) * frequencies_[pair]);
    out[pair] = turn.cos;
    out[frequencies_.size() + pair] = turn.sin;
  }
}

}  // namespace cobatch
