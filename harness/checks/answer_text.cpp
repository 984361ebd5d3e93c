#include "harness/checks/answer_text.h"

#include <algorithm>

#include "harness/checks/compare.h"
#include "harness/record/json.h"

namespace cobatch {
namespace {

std::string quote_around(const Tokenizer& tokenizer, std::span<const Token> tokens, size_t parting) {
  constexpr size_t kEachSide = 48;
  const size_t first = parting - std::min(parting, kEachSide);
  const size_t end = std::min(tokens.size(), parting + kEachSide);
  return fmt::format("{}{}{}", first > 0 ? "..." : "",
                     compact_json(tokenizer.decode(tokens.subspan(first, end - first))),
                     end < tokens.size() ? "..." : "");
}

}  // namespace

void add_answer_texts(const Tokenizer& tokenizer, Result& result) {
  for (ProbeRow& probe : result.probes) probe.text = tokenizer.decode(probe.answer);
  for (Finding& finding : result.findings) {
    if (finding.expected_answer == finding.answer) continue;
    const size_t parting = parting_index(finding.expected_answer, finding.answer);
    finding.notes.push_back(
        {finding.cause ? "alone" : "one run", quote_around(tokenizer, finding.expected_answer, parting)});
    finding.notes.push_back(
        {finding.cause ? "batched" : "another", quote_around(tokenizer, finding.answer, parting)});
  }
}

}  // namespace cobatch
