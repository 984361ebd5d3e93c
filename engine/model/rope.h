#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/base/names.h"

namespace cobatch {

enum class RopeScaling : uint8_t { kDefault, kLinear, kLlama3, kYarn, kProportional };
constexpr auto enum_names(RopeScaling) {
  return spellings("default", "linear", "llama3", "yarn", "proportional");
}

struct RopeConfig {
  float theta = 10000.0F;
  RopeScaling scaling = RopeScaling::kDefault;
  float factor = 1.0F;
  float original_context = 0.0F;
  // A pair that turns less often than `low_turns` in the original context is slowed in full, and one that
  // turns more often than `high_turns` is left alone.
  float low_turns = 0.0F;
  float high_turns = 0.0F;
  bool whole_ramp_ends = true;  // yarn rounds them outward to whole pairs
  float amplitude = 1.0F;       // of the cosines and sines
  float turned_share = 1.0F;    // of the pairs; the rest stand still
  // Llama 4's temperature: the amplitude grows by `growth` times ln(1 + floor((position + 1) / growth_step)).
  float growth = 0.0F;
  size_t growth_step = 1;

  bool operator==(const RopeConfig&) const = default;

  // Where no pair turns, the amplitude is for the queries alone.
  bool turns_keys() const { return turned_share > 0; }
};

class Rope {
 public:
  Rope(const RopeConfig& config, size_t dims);

  // out = [cosines, sines], one of each per pair.
  void angles(size_t position, std::span<float> out) const;

 private:
  RopeConfig config_;
  std::vector<float> frequencies_;  // radians per position
};

}  // namespace cobatch
