// Byte-level vocabularies spell each byte as a printable character: a space is "Ġ".
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cobatch {

std::string to_byte_alphabet(std::string_view bytes);

// Empty if the spelling has a character outside the alphabet.
std::optional<std::string> from_byte_alphabet(std::string_view spelling);

}  // namespace cobatch
