#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/base/names.h"

namespace cobatch {

enum class RopeScaling : uint8_t { kDefault, kLinear, kLlama3 };
constexpr auto enum_names(RopeScaling) { return spellings("default", "linear", "llama3"); }

struct RopeConfig {
  float theta = 10000.0F;
  RopeScaling scaling = RopeScaling::kDefault;
  float factor = 1.0F;
  float original_context = 0.0F;
  float low_turns =
      0.0F;  // a pair that turns less often than this in the original context is slowed in full,
  float high_turns = 0.0F;  // and one that turns more often than this is left alone
};

class Rope {
 public:
  Rope(const RopeConfig& config, size_t dims);

  // out = [cosines, sines], one of each per pair.
  void angles(size_t position, std::span<float> out) const;

 private:
  std::vector<float> frequencies_;  // radians per position
};

}  // namespace cobatch
