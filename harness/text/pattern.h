#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "engine/base/function_ref.h"

struct pcre2_real_code_8;

namespace cobatch {

// Something to find in valid UTF-8: a fixed string or a regular expression.
class Pattern {
 public:
  using Visit = FunctionRef<void(std::string_view piece, bool is_match)>;

  static Pattern literal(std::string text);
  static Pattern regex(std::string_view oniguruma_pattern);
  static Pattern from_json(const nlohmann::json& pattern);

  // Visits the matches and the text between them, in order.
  void scan(std::string_view text, Visit visit) const;
  std::string replace(std::string_view text, std::string_view replacement) const;

 private:
  struct Match {
    size_t begin;  // npos if there is none
    size_t end;
  };

  Match find(std::string_view text, size_t from) const;

  std::string literal_;
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace cobatch
