#include "harness/text/added_tokens.h"

#include <nlohmann/json.hpp>

#include "engine/base/error.h"
#include "harness/text/unicode.h"
#include "harness/text/utf8.h"

namespace cobatch {
namespace {

constexpr size_t kMaxAddedTokenBytes = 1024;  // bounds the work at each byte of a text

bool touches_word(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && is_word_character(character_before(text, begin).code)) ||
         (end < text.size() && is_word_character(character_at(text, end).code));
}

size_t space_begin(std::string_view text, size_t offset, size_t least) {
  while (offset > least && is_white_space(character_before(text, offset).code))
    offset -= character_before(text, offset).size;
  return std::max(offset, least);
}

size_t space_end(std::string_view text, size_t offset) {
  while (offset < text.size() && is_white_space(character_at(text, offset).code))
    offset += character_at(text, offset).size;
  return offset;
}

}  // namespace

void AddedTokenFinder::add(const AddedToken& token) {
  if (token.spelling.empty() || token.spelling.size() > kMaxAddedTokenBytes) {
    throw InputError("the added token {} has {} bytes; it must have 1 to {}", token.id, token.spelling.size(),
                     kMaxAddedTokenBytes);
  }
  first_bytes_.set(static_cast<uint8_t>(token.spelling[0]));
  size_t node = 0;
  for (const char byte : token.spelling)
    node = children_.try_emplace(node * 256 + static_cast<uint8_t>(byte), children_.size() + 1).first->second;
  if (!ends_.emplace(node, token).second)
    throw InputError("two added tokens are both '{}' once normalized", token.spelling);
}

const AddedToken* AddedTokenFinder::longest_at_start(std::string_view text) const {
  const AddedToken* longest = nullptr;
  size_t node = 0;
  for (const char byte : text) {
    const auto child = children_.find(node * 256 + static_cast<uint8_t>(byte));
    if (child == children_.end()) break;
    node = child->second;
    if (const auto end = ends_.find(node); end != ends_.end()) longest = &end->second;
  }
  return longest;
}

// As in the library, the search goes on right after a token's spelling, even within space that it took.
void AddedTokenFinder::split(std::string_view text, std::vector<Token>& tokens,
                             FunctionRef<void(std::string_view)> between) const {
  size_t done = 0;
  size_t space_seen = 0;  // so that no run of spaces is read twice
  for (size_t from = 0; from < text.size();) {
    const bool may_start = first_bytes_[static_cast<uint8_t>(text[from])];
    const AddedToken* token = may_start ? longest_at_start(text.substr(from)) : nullptr;
    if (token == nullptr) {
      ++from;
      continue;
    }
    size_t begin = from;
    size_t end = from += token->spelling.size();
    if (token->single_word && touches_word(text, begin, end)) continue;
    if (token->takes_space_before) begin = space_begin(text, begin, done);
    if (token->takes_space_after) end = space_seen = space_end(text, std::max(end, space_seen));
    if (begin > done) between(text.substr(done, begin - done));
    if (begin < end) tokens.push_back(token->id);
    done = end;
  }
  if (done < text.size()) between(text.substr(done));
}

// As in the library, the ids in the list count for nothing: a new token takes the next after the vocabulary.
AddedTokens::AddedTokens(const nlohmann::json& list, const Vocabulary& vocabulary,
                         const Normalizer& normalizer) {
  std::unordered_map<std::string, Token> new_ids;
  for (const nlohmann::json& entry : list) {
    const std::string content = entry.at("content");
    if (content.empty()) continue;
    Token id = vocabulary.find(content);
    if (id == kNoToken)
      id = new_ids.try_emplace(content, checked_id(vocabulary.count() + new_ids.size())).first->second;
    const bool normalized = entry.at("normalized");
    by_id_[id] = {.spelling = normalized ? normalizer.apply(content) : content,
                  .id = id,
                  .normalized = normalized,
                  .single_word = entry.at("single_word"),
                  .takes_space_before = entry.at("lstrip"),
                  .takes_space_after = entry.at("rstrip")};
  }
  for (const auto& [id, token] : by_id_) (token.normalized ? normal_ : raw_).add(token);
}

const std::string* AddedTokens::spelling(Token id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &found->second.spelling;
}

}  // namespace cobatch
