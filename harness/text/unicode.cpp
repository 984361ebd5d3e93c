#include "harness/text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <span>
#include <vector>

#include "harness/text/unicode_tables.h"
#include "harness/text/utf8.h"

namespace cobatch {
namespace {

template <class Range, size_t kCount>
const Range* range_of(const Range (&ranges)[kCount], char32_t code) {
  if (code < ranges[0].first) return nullptr;
  const Range* found = std::ranges::lower_bound(ranges, code, {}, &Range::last);
  return found != std::end(ranges) && found->first <= code ? found : nullptr;
}

utf8proc_category_t category_of(char32_t code) {
  const RecentRange* recent = range_of(kRecentRanges, code);
  return utf8proc_category(static_cast<int32_t>(recent != nullptr ? recent->stand_in : code));
}

// Such a character neither changes nor lets its neighbours combine.
bool is_inert(char32_t code) {
  constexpr char32_t kBeforeFinalJamo = 0x11A7;  // utf8proc 2.8 drops it after a syllable
  return code == kBeforeFinalJamo || range_of(kLateNormalRanges, code) != nullptr ||
         range_of(kRecentRanges, code) != nullptr;
}

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

void append_decomposed(char32_t code, NormalForm form, std::vector<int32_t>& codes) {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (form.compatibility ? UTF8PROC_COMPAT : 0));
  int32_t parts[18];  // the longest is that of U+FDFA
  const utf8proc_ssize_t count =
      utf8proc_decompose_char(static_cast<int32_t>(code), parts, std::ssize(parts), options, nullptr);
  codes.insert(codes.end(), parts, parts + count);
}

// utf8proc would do this too, but in quadratic time.
void sort_marks(std::span<int32_t> codes) {
  for (auto first = codes.begin(); first != codes.end();) {
    const auto last = std::ranges::find(first, codes.end(), 0, combining_class);
    if (last - first > 1) std::ranges::stable_sort(first, last, {}, combining_class);
    first = last == codes.end() ? last : last + 1;
  }
}

void flush_decomposed(std::vector<int32_t>& codes, NormalForm form, std::string& text) {
  if (codes.empty()) return;
  sort_marks(codes);
  const utf8proc_ssize_t count = std::ssize(codes);
  codes.push_back(0);  // room for the NUL that ends the bytes, which are written in place
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | (form.composed ? UTF8PROC_COMPOSE : 0));
  const utf8proc_ssize_t size = utf8proc_reencode(codes.data(), count, options);
  text.append(reinterpret_cast<const char*>(codes.data()), size);
  codes.clear();
}

}  // namespace

bool is_white_space(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_word_character(char32_t code) {
  constexpr CodeRange kJoinersAndEnclosedLetters[] = {
      {0x200C, 0x200D}, {0x24B6, 0x24E9}, {0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189}};
  const utf8proc_category_t category = category_of(code);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || range_of(kJoinersAndEnclosedLetters, code) != nullptr;
}

std::optional<std::string> with_stand_ins(std::string_view text) {
  std::optional<std::string> changed;
  for (size_t offset = 0; offset < text.size(); ++offset) {
    if (static_cast<uint8_t>(text[offset]) < 0xE0) continue;  // all of them have three or four bytes
    const auto [code, size] = character_at(text, offset);
    if (const RecentRange* recent = range_of(kRecentRanges, code)) {
      if (!changed) changed = text;
      changed->replace(offset, size, to_utf8(recent->stand_in));
    }
  }
  return changed;
}

std::string to_normal_form(std::string_view text, NormalForm form) {
  const auto is_ascii = [&](size_t at) { return at == text.size() || static_cast<uint8_t>(text[at]) < 0x80; };
  std::string normal;
  std::vector<int32_t> codes;
  for (size_t offset = 0; offset < text.size();) {
    const auto [code, size] = character_at(text, offset);
    if ((is_ascii(offset) && is_ascii(offset + 1)) || is_inert(code)) {
      flush_decomposed(codes, form, normal);
      normal += text.substr(offset, size);
    } else {
      append_decomposed(code, form, codes);
    }
    offset += size;
  }
  flush_decomposed(codes, form, normal);
  return normal;
}

}  // namespace cobatch
