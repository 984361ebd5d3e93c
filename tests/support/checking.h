#pragma once

#include <string>

#include "harness/checks/check.h"

namespace cobatch {

// The result of a scenario's only engine.
inline Result check_text(const std::string& text, Replacements replacements = {}) {
  const Scenario scenario = parse_scenario(text, "test.toml");
  CheckOptions options;
  options.replacements = std::move(replacements);
  return ScenarioCheck(scenario, options).run(scenario.engines.at(0));
}

// As check_text, for a short probe on the tiny preset.
inline Result check_tiny(const std::string& vary, const std::string& engine = "",
                         Replacements replacements = {}) {
  return check_text("[model]\npreset = 'tiny'\n[[probe]]\nlength = 5\nmax_tokens = 3\n[vary]\n" + vary +
                        "\n[[engine]]\n" + engine,
                    std::move(replacements));
}

inline std::string note(const Finding& finding, std::string_view topic) {
  for (const Note& item : finding.notes) {
    if (item.topic == topic) return item.text;
  }
  return "";
}

}  // namespace cobatch
