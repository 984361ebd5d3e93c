#include "harness/report/console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <sstream>

#include "engine/base/text.h"

namespace cobatch {
namespace {

// fmt knows how many columns a character takes, so ask it how much padding the text needs.
size_t display_width(std::string_view text) {
  const size_t room = 2 * text.size();
  return room == 0 ? 0 : room - (fmt::formatted_size("{:{}}", text, room) - text.size());
}

std::vector<size_t> column_widths(const Table& rows) {
  std::vector<size_t> widths;
  for (const std::vector<Cell>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], display_width(printable(row[i].text)));
  }
  return widths;
}

}  // namespace

Console Console::of(std::FILE* stream) {
  return {isatty(fileno(stream)) != 0 && environment("NO_COLOR").empty() && environment("TERM") != "dumb"};
}

std::string Console::paint(std::string_view text, Ink ink) const {
  if (!colour || ink == Ink::kPlain) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(ink), text);
}

std::string printable(std::string_view text) {
  std::string out;
  for (size_t i = 0; i < text.size(); ++i) {
    auto code = static_cast<unsigned char>(text[i]);
    const bool c1_control = code == 0xc2 && i + 1 < text.size() && (text[i + 1] & 0xe0) == 0x80;
    if (c1_control) code = static_cast<unsigned char>(text[++i]);
    out +=
        c1_control || code < 0x20 || code == 0x7f ? fmt::format("\\x{:02x}", code) : std::string(1, text[i]);
  }
  return out;
}

std::string hanging(std::string_view lead, std::string_view text) {
  const size_t indent = display_width(lead);
  std::string out(lead);
  size_t column = indent;
  std::istringstream words(printable(text));
  for (std::string word; words >> word; column += display_width(word)) {
    if (column > indent) {
      const bool full = column + 1 + display_width(word) > Console::kWidth;
      out += full ? "\n" + std::string(indent, ' ') : " ";
      column = full ? indent : column + 1;
    }
    out += word;
  }
  return out + '\n';
}

size_t table_width(const Table& rows) {
  const std::vector<size_t> widths = column_widths(rows);
  return std::reduce(widths.begin(), widths.end(), 2 * widths.size()) - 2;
}

std::string render_table(const Table& rows, const Console& console) {
  const std::vector<size_t> widths = column_widths(rows);
  std::string out;
  for (const std::vector<Cell>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string text = printable(row[i].text);
      const std::string padding(widths[i] - display_width(text), ' ');
      const std::string painted =
          text.empty() ? "" : console.paint(text, &row == rows.data() ? Ink::kDim : row[i].ink);
      line += (row[i].right_aligned ? padding + painted : painted + padding) + "  ";
    }
    out += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return out;
}

}  // namespace cobatch
