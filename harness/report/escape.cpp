#include "harness/report/escape.h"

#include <cctype>

namespace cobatch {

std::string xml_text(std::string_view text, bool multiline) {
  std::string out;
  for (size_t end = 0; multiline && (end = text.find('\n')) != std::string_view::npos;
       text.remove_prefix(end + 1)) {
    out += xml_text(text.substr(0, end)) + '\n';
  }
  for (const char letter : printable(text)) {
    const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    out += special ? "&#" + std::to_string(letter) + ';' : std::string(1, letter);
    if (out.ends_with("\uFFFE") || out.ends_with("\uFFFF")) out.back() = '\xbd';  // XML forbids those two
  }
  return out;
}

std::string markdown_text(std::string_view text) {
  const std::string plain = printable(text);
  const auto is_word = [&](size_t i) {
    return i < plain.size() && std::isalnum(static_cast<unsigned char>(plain[i])) != 0;
  };
  std::string out;
  for (size_t i = 0; i < plain.size(); ++i) {
    const char letter = plain[i];
    const bool emphasis = letter == '_' && !(is_word(i - 1) && is_word(i + 1));
    if (emphasis || std::string_view("\\`*[]<>|&#~$!").find(letter) != std::string_view::npos) out += '\\';
    out += letter;
    // GitHub makes mentions and links even of escaped text.
    if (letter == '@' || (letter == ':' && plain.compare(i, 3, "://") == 0) || out.ends_with("www"))
      out += "&#8203;";
  }
  return out;
}

std::string markdown_code_block(std::string_view text) {
  std::string fence = "```";
  while (text.find(fence) != std::string_view::npos) fence += '`';
  return fence + "text\n" + std::string(text) + fence + '\n';
}

std::string markdown_table(const Table& table) {
  std::string out;
  for (const std::vector<Cell>& row : table) {
    for (const Cell& cell : row) out += "| " + markdown_text(cell.text) + ' ';
    out += "|\n";
    if (&row != table.data()) continue;
    for (const Cell& cell : row) out += cell.right_aligned ? "|--:" : "|---";
    out += "|\n";
  }
  return out;
}

}  // namespace cobatch
