#pragma once

#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "engine/base/rows.h"

namespace cobatch {

// Puts special tokens around the tokens of a text. It never pads or truncates: where the library would, it
// throws an InputError.
class PostProcessor {
 public:
  PostProcessor(const nlohmann::json& settings, const nlohmann::json& truncation,
                const nlohmann::json& padding);

  void apply(std::vector<Token>& tokens) const;
  size_t id_end() const;

 private:
  void read_template(const nlohmann::json& step);

  std::vector<Token> before_;
  std::vector<Token> after_;
  size_t max_length_;
};

}  // namespace cobatch
