#include "harness/text/regex_dialect.h"

#include <algorithm>
#include <cctype>

#include "engine/base/error.h"
#include "harness/text/utf8.h"

namespace cobatch {
namespace {

// PCRE2's own \s also matches U+180E, which is no longer white space.
constexpr std::string_view kWhiteSpaceClass = R"(\x{85}\t-\r\p{Z})";

class DialectReader {
 public:
  explicit DialectReader(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  std::string rewrite() {
    std::string out;
    while (!rest_.empty()) out += rest_[0] == '\\' ? escape() : in_class_ ? class_member() : element();
    return out;
  }

 private:
  std::string take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return std::string(taken);
  }

  // Up to and including `last`, or all that is left.
  std::string take_through(char last) { return take(std::min(rest_.find(last), rest_.size()) + 1); }

  [[noreturn]] void refuse(std::string_view syntax) const {
    throw InputError("'{}' in the regular expression '{:.200}' is not supported", repair_utf8(syntax),
                     pattern_);
  }

  std::string escape() {
    std::string name = take(2);
    const char letter = name.back();
    if (letter == 's')
      return in_class_ ? std::string(kWhiteSpaceClass) : fmt::format("[{}]", kWhiteSpaceClass);
    if (letter == 'S' && !in_class_) return fmt::format("[^{}]", kWhiteSpaceClass);
    if (letter == 'u') return fmt::format("\\x{{{}}}", take(4));
    if (letter == 'x' && rest_.starts_with('{')) return name + take_through('}');
    if ((letter == 'p' || letter == 'P') && rest_.starts_with('{')) {
      // Only general categories, such as {L} and {Lu}: the two disagree on what a script holds.
      const std::string property = take_through('}');
      if (property.size() > 4 || std::string_view("LMNPSZ").find(property[1]) == std::string_view::npos)
        refuse(name + property);
      return name + property;
    }
    if (std::isalnum(static_cast<uint8_t>(letter)) != 0 &&
        std::string_view("dDfnrtAz").find(letter) == std::string_view::npos) {
      refuse(name);
    }
    return name;
  }

  std::string class_member() {
    if (rest_.starts_with('[') || rest_.starts_with("&&")) refuse(take(2));  // set operations
    in_class_ = rest_[0] != ']';
    return take(1);
  }

  std::string element() {
    if (rest_.starts_with("(?i:")) return caseless_group();
    if (rest_.starts_with("(?") || rest_.starts_with("(*")) {
      for (const std::string_view opening : {"(?:", "(?=", "(?!", "(?<=", "(?<!", "(?>"}) {
        if (rest_.starts_with(opening)) return take(opening.size());
      }
      refuse(take(3));
    }
    if (rest_.starts_with('{')) return repetition();
    if (rest_.starts_with("[]") || rest_.starts_with("[^]")) refuse(take_through(']'));
    in_class_ = rest_[0] == '[';
    return take(1);
  }

  // Only Oniguruma lets one character match several, as ß does "ss". English contractions are safe.
  std::string caseless_group() {
    std::string group = take_through(')');
    if (group.find_first_not_of("abcdefghijklmnopqrstuvwxyz'|[]", 4) != group.size() - 1) refuse(group);
    for (const std::string_view folded : {"ss", "st", "ff", "fi", "fl"}) {
      if (group.find(folded) != std::string::npos) refuse(group);
    }
    return group;
  }

  // To Oniguruma, a + or ? after the braces can be a second repetition.
  std::string repetition() {
    std::string counts = take_through('}');
    if (rest_.starts_with('+') || rest_.starts_with('?')) refuse(counts + rest_[0]);
    if (counts.starts_with("{,") || counts.find_first_not_of("0123456789,", 1) != counts.size() - 1)
      refuse(counts);
    return counts;
  }

  std::string_view pattern_;
  std::string_view rest_;
  bool in_class_ = false;
};

}  // namespace

std::string to_pcre2_dialect(std::string_view pattern) { return DialectReader(pattern).rewrite(); }

}  // namespace cobatch
