// Text for a terminal: colour, columns and wrapped lines.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

namespace cobatch {

enum class Ink : uint8_t { kPlain = 0, kBold = 1, kDim = 2, kRed = 31, kGreen = 32, kYellow = 33 };

struct Console {
  static constexpr size_t kWidth = 80;

  bool colour = false;

  // Colour on a terminal, unless NO_COLOR is set or TERM is "dumb".
  static Console of(std::FILE* stream);

  std::string paint(std::string_view text, Ink ink) const;
};

// Escapes control characters, so that users' text cannot move the cursor or forge a line.
std::string printable(std::string_view text);

// `lead`, then the text, wrapped and indented to where it began.
std::string hanging(std::string_view lead, std::string_view text);

struct Cell {
  std::string text;
  bool right_aligned = false;
  Ink ink = Ink::kPlain;
};
using Table = std::vector<std::vector<Cell>>;  // the first row holds the headings

size_t table_width(const Table& rows);
std::string render_table(const Table& rows, const Console& console);

}  // namespace cobatch
