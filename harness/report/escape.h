#pragma once

#include <string>
#include <string_view>

#include "harness/report/console.h"

namespace cobatch {

// For XML and HTML, in text and in quoted attributes. Line breaks are kept only if `multiline`.
std::string xml_text(std::string_view text, bool multiline = false);

// For a Markdown paragraph or table cell.
std::string markdown_text(std::string_view text);
std::string markdown_code_block(std::string_view text);
std::string markdown_table(const Table& table);

}  // namespace cobatch
