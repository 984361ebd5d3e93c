#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string_view>
#include <vector>

#include "engine/base/function_ref.h"

namespace cobatch {

// Cuts text into the words that no token may cross, spelled as the vocabulary spells them.
class PreTokenizer {
 public:
  using Emit = FunctionRef<void(std::string_view word)>;
  using Step = std::function<void(std::string_view text, bool starts_text, Emit emit)>;

  PreTokenizer(const nlohmann::json& settings, bool after_normalizer);

  // No word is empty.
  void split(std::string_view text, bool starts_text, Emit emit) const { run(0, text, starts_text, emit); }

 private:
  void add_byte_level(const nlohmann::json& step);
  void add_metaspace(const nlohmann::json& step, bool after_normalizer);
  void run(size_t step, std::string_view text, bool starts_text, Emit emit) const;

  std::vector<Step> steps_;
};

}  // namespace cobatch
