// Unicode as the `tokenizers` library knows it: categories of version 16, and normal forms of version 9.
// PCRE2 and utf8proc have the versions of their own releases, so the differences are made up for here.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cobatch {

bool is_white_space(char32_t code);
bool is_word_character(char32_t code);

// The text with each character of Unicode 15 or 16 replaced by an older one of the same category and size.
// Empty if it has none.
std::optional<std::string> with_stand_ins(std::string_view text);

struct NormalForm {
  bool composed;
  bool compatibility;
};

std::string to_normal_form(std::string_view text, NormalForm form);

}  // namespace cobatch
