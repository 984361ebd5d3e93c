#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace cobatch {

// A built-in config for seeded weights.
struct Preset {
  std::string_view name;
  std::string_view config;       // as in a config.json
  std::string_view narrowing{};  // if that is a published model: the settings that make it small
};

std::span<const Preset> presets();
std::vector<std::string_view> preset_names();

}  // namespace cobatch
