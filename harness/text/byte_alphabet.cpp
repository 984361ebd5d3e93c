#include "harness/text/byte_alphabet.h"

#include <array>

#include "harness/text/utf8.h"

namespace cobatch {
namespace {

// What is visible in Latin-1 stands for itself. The other bytes take the characters from U+0100 on.
constexpr auto kLetterOfByte = [] {
  std::array<char32_t, 256> letters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < letters.size(); ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    letters[byte] = visible ? byte : spare++;
  }
  return letters;
}();

constexpr auto kByteOfLetter = [] {
  std::array<int, 0x200> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte) bytes[kLetterOfByte[byte]] = byte;
  return bytes;
}();

}  // namespace

std::string to_byte_alphabet(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) {
    const char32_t letter = kLetterOfByte[static_cast<uint8_t>(byte)];
    if (letter < 0x80) {
      spelling += byte;
    } else {
      spelling += to_utf8(letter);
    }
  }
  return spelling;
}

std::optional<std::string> from_byte_alphabet(std::string_view spelling) {
  std::string bytes;
  for (size_t offset = 0; offset < spelling.size();) {
    const auto [letter, size] = character_at(spelling, offset);
    if (letter >= kByteOfLetter.size() || kByteOfLetter[letter] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteOfLetter[letter]);
    offset += size;
  }
  return bytes;
}

}  // namespace cobatch
