#include "harness/targets/server/code_points.h"

#include "harness/text/utf8.h"

namespace cobatch {
namespace {

bool is_printable(Token code) {
  const bool control = code < 0x20 || (code >= 0x7F && code < 0xA0);
  const bool surrogate = code >= 0xD800 && code < 0xE000;
  return code == '\n' || code == '\r' || code == '\t' || (!control && !surrogate && code < 0x110000);
}

}  // namespace

std::vector<Token> to_code_points(std::string_view bytes) {
  const std::string text = repair_utf8(bytes);
  std::vector<Token> code_points;
  for (size_t offset = 0; offset < text.size();) {
    const Character character = character_at(text, offset);
    code_points.push_back(character.code);
    offset += character.size;
  }
  return code_points;
}

std::string to_prompt_text(std::span<const Token> code_points) {
  std::string text;
  for (const Token code : code_points) text += to_utf8(is_printable(code) ? code : 'a' + code % 26);
  return text;
}

}  // namespace cobatch
