#include "harness/text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <nlohmann/json.hpp>

#include "engine/base/error.h"
#include "harness/text/regex_dialect.h"
#include "harness/text/unicode.h"
#include "harness/text/utf8.h"

namespace cobatch {
namespace {

std::string pcre2_message(int error) {
  PCRE2_UCHAR message[256];
  pcre2_get_error_message(error, message, sizeof message);
  return reinterpret_cast<const char*>(message);
}

// What one thread needs to run any pattern.
struct MatchState {
  // The default limit would end a search within a run of some million spaces.
  MatchState() { pcre2_set_match_limit(context.get(), 1U << 30); }

  std::shared_ptr<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::shared_ptr<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

}  // namespace

Pattern Pattern::literal(std::string text) {
  if (text.empty()) throw InputError("an empty pattern is not supported");
  Pattern pattern;
  pattern.literal_ = std::move(text);
  return pattern;
}

Pattern Pattern::regex(std::string_view oniguruma_pattern) {
  const std::string source = "(*LF)" + to_pcre2_dialect(oniguruma_pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                                   PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset, nullptr);
  if (code == nullptr)
    throw InputError("the regular expression '{:.200}': {}", oniguruma_pattern, pcre2_message(error));
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // where it fails, pcre2_match interprets
  Pattern pattern;
  pattern.code_.reset(code, pcre2_code_free);
  return pattern;
}

Pattern Pattern::from_json(const nlohmann::json& pattern) {
  return pattern.contains("Regex") ? regex(pattern.at("Regex").get<std::string>())
                                   : literal(pattern.at("String"));
}

Pattern::Match Pattern::find(std::string_view text, size_t from) const {
  if (!code_) {
    const size_t begin = text.find(literal_, from);
    return {begin, begin + literal_.size()};
  }
  thread_local const MatchState state;
  // The UTF check would read the whole rest of the text at every call.
  const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                                 PCRE2_NO_UTF_CHECK, state.data.get(), state.context.get());
  if (status == PCRE2_ERROR_NOMATCH) return {std::string_view::npos, 0};
  if (status < 0)
    throw InputError("the tokenizer's regular expression fails on this text: {}", pcre2_message(status));
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(state.data.get());
  return {bounds[0], bounds[1]};
}

void Pattern::scan(std::string_view text, Visit visit) const {
  if (text.empty()) return;
  const std::optional<std::string> changed = code_ ? with_stand_ins(text) : std::nullopt;
  const std::string_view subject = changed ? *changed : text;
  size_t done = 0;
  bool any_match = false;
  for (size_t from = 0; from <= text.size();) {
    const auto [begin, end] = find(subject, from);
    if (begin == std::string_view::npos) break;
    if (any_match && end == done) {  // an empty match does not count right after another match
      from += from < text.size() ? character_at(text, from).size : 1;
      continue;
    }
    if (begin > done) visit(text.substr(done, begin - done), false);
    visit(text.substr(begin, end - begin), true);
    any_match = true;
    from = done = end;
  }
  if (done < text.size()) visit(text.substr(done), false);
}

std::string Pattern::replace(std::string_view text, std::string_view replacement) const {
  std::string replaced;
  scan(text, [&](std::string_view piece, bool is_match) { replaced += is_match ? replacement : piece; });
  return replaced;
}

}  // namespace cobatch
