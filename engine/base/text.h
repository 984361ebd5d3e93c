#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace cobatch {

// "1 row", "2 rows".
std::string counted(size_t count, std::string_view noun);

// "a", "a and b", "a, b and c".
std::string join_words(std::span<const std::string> words);

// One word of a POSIX shell command, whatever it holds.
std::string shell_word(std::string_view text);

// Empty if the variable is not set.
std::string_view environment(const char* name);

}  // namespace cobatch
