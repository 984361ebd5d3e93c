#include "harness/text/utf8.h"

#include <utf8proc.h>

#include <algorithm>

namespace cobatch {
namespace {

// The size is 0 if the bytes do not start with a character.
Character first_character(std::string_view bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  if (data[0] < 0x80) return {data[0], 1};
  int32_t code = 0;
  const utf8proc_ssize_t size = utf8proc_iterate(data, std::ssize(bytes), &code);
  return {static_cast<char32_t>(code), static_cast<size_t>(std::max<utf8proc_ssize_t>(size, 0))};
}

// A broken sequence goes on for as long as more bytes could still have made a character of it.
size_t broken_size(std::string_view bytes) {
  const auto can_be_completed = [&](size_t size) {
    return first_character(std::string(bytes.substr(0, size)) + "\x80\x80").size > size;
  };
  size_t size = 1;
  while (size < bytes.size() && can_be_completed(size + 1)) ++size;
  return size;
}

}  // namespace

size_t utf8_prefix(std::string_view bytes) {
  size_t valid = 0;
  while (valid < bytes.size()) {
    const size_t size = first_character(bytes.substr(valid)).size;
    if (size == 0) break;
    valid += size;
  }
  return valid;
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t valid = utf8_prefix(bytes);
    text += bytes.substr(0, valid);
    if (valid == bytes.size()) return text;
    text += kReplacementCharacter;
    bytes.remove_prefix(valid + broken_size(bytes.substr(valid)));
  }
}

std::string to_utf8(char32_t code) {
  uint8_t bytes[4];
  return {bytes, bytes + utf8proc_encode_char(static_cast<int32_t>(code), bytes)};
}

Character character_at(std::string_view text, size_t offset) { return first_character(text.substr(offset)); }

Character character_before(std::string_view text, size_t offset) {
  --offset;
  while ((text[offset] & 0xC0) == 0x80) --offset;
  return character_at(text, offset);
}

}  // namespace cobatch
