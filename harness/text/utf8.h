#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cobatch {

inline constexpr std::string_view kReplacementCharacter = "\uFFFD";

// The number of bytes before the first that is not UTF-8.
size_t utf8_prefix(std::string_view bytes);

// Each broken sequence becomes one U+FFFD, as Unicode recommends.
std::string repair_utf8(std::string_view bytes);

std::string to_utf8(char32_t code);

struct Character {
  char32_t code;
  size_t size;  // in bytes
};

// These two need valid UTF-8, and an offset between characters.
Character character_at(std::string_view text, size_t offset);
Character character_before(std::string_view text, size_t offset);

}  // namespace cobatch
