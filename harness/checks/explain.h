#pragma once

#include <string>

#include "harness/checks/trial.h"

namespace cobatch {

// Runs the case again with a closer look, and says what an engineer needs to act on its difference.
Finding explain(const Blame& blame, const Case& batch, std::span<const Member> probes);

Finding explain(const Noise& noise, const Case& batch, const Target& target);

// Such as "prompt token 3 (id 23), layer 0, op qkv".
std::string describe(Location location, const Member& member, std::span<const Point> points);

}  // namespace cobatch
