#include "engine/model/rope.h"

#include <algorithm>
#include <numbers>

#include "engine/numerics/math.h"

namespace cobatch {
namespace {

constexpr float kTurn = 2 * std::numbers::pi_v<float>;

// Yarn's ramp runs evenly over the pairs, not over their frequencies.
float share_kept_by_yarn(const RopeConfig& config, size_t pair, size_t dims) {
  const auto pair_with = [&](float turns) {
    return static_cast<float>(dims) * math::log(config.original_context / (turns * kTurn)) /
           (2 * math::log(config.theta));
  };
  const float fast = pair_with(config.high_turns);
  const float slow = pair_with(config.low_turns);
  const float first = std::max(config.whole_ramp_ends ? std::floor(fast) : fast, 0.0F);
  const float last = std::min(config.whole_ramp_ends ? std::ceil(slow) : slow, static_cast<float>(dims - 1));
  return 1.0F -
         std::clamp((static_cast<float>(pair) - first) / (last == first ? 0.001F : last - first), 0.0F, 1.0F);
}

// How much of its own frequency a pair keeps; the rest is divided by the factor.
float share_kept(const RopeConfig& config, float frequency, size_t pair, size_t dims) {
  if (config.scaling == RopeScaling::kYarn) return share_kept_by_yarn(config, pair, dims);
  if (config.scaling != RopeScaling::kLlama3) return 0.0F;
  const float turns = config.original_context * frequency / kTurn;
  if (turns <= config.low_turns) return 0.0F;  // Scout's two limits are equal
  return std::min((turns - config.low_turns) / (config.high_turns - config.low_turns), 1.0F);
}

}  // namespace

Rope::Rope(const RopeConfig& config, size_t dims) : config_(config), frequencies_(dims / 2) {
  const auto turned = static_cast<size_t>(config.turned_share * static_cast<float>(dims)) / 2;
  for (size_t pair = 0; pair < turned; ++pair) {
    float frequency =
        math::exp(-math::log(config.theta) * (static_cast<float>(2 * pair) / static_cast<float>(dims)));
    if (config.scaling != RopeScaling::kDefault) {
      const float kept = share_kept(config, frequency, pair, dims);
      frequency = (1.0F - kept) * frequency / config.factor + kept * frequency;
    }
    frequencies_[pair] = frequency;
  }
}

void Rope::angles(size_t position, std::span<float> out) const {
  const size_t steps = (position + 1) / config_.growth_step;
  const float amplitude = config_.amplitude + config_.growth * math::log(static_cast<float>(1 + steps));
  for (size_t pair = 0; pair < frequencies_.size(); ++pair) {
    const math::SinCos turn = math::sincos(static_cast<float>(position) * frequencies_[pair]);
    out[pair] = turn.cos * amplitude;
    out[frequencies_.size() + pair] = turn.sin * amplitude;
  }
}

}  // namespace cobatch
