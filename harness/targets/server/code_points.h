// Where a server takes or gives only text, its code points stand in for tokens.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/rows.h"

namespace cobatch {

std::vector<Token> to_code_points(std::string_view bytes);

// Any ids give valid text: those that are no printable character become letters.
std::string to_prompt_text(std::span<const Token> code_points);

}  // namespace cobatch
