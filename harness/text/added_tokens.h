#pragma once

#include <bitset>
#include <map>
#include <unordered_map>

#include "engine/base/function_ref.h"
#include "harness/text/normalizer.h"
#include "harness/text/vocabulary.h"

namespace cobatch {

struct AddedToken {
  std::string spelling;  // after the normalizer, if `normalized`
  Token id = kNoToken;
  bool normalized = false;
  bool single_word = false;
  bool takes_space_before = false;
  bool takes_space_after = false;
};

// Finds added tokens in a text: the leftmost, and of those the longest.
class AddedTokenFinder {
 public:
  void add(const AddedToken& token);

  // In the order of the text, appends the tokens that it finds and visits what lies between them.
  void split(std::string_view text, std::vector<Token>& tokens,
             FunctionRef<void(std::string_view)> between) const;

 private:
  const AddedToken* longest_at_start(std::string_view text) const;

  std::bitset<256> first_bytes_;
  std::unordered_map<size_t, size_t> children_;  // a trie: node * 256 + byte gives a node; the root is 0
  std::unordered_map<size_t, AddedToken> ends_;  // by node
};

// The tokens that are cut out of a text before BPE sees it.
class AddedTokens {
 public:
  AddedTokens(const nlohmann::json& list, const Vocabulary& vocabulary, const Normalizer& normalizer);

  const AddedTokenFinder& in_raw_text() const { return raw_; }
  const AddedTokenFinder& in_normal_text() const { return normal_; }
  const std::string* spelling(Token id) const;
  size_t id_end() const { return by_id_.empty() ? 0 : by_id_.rbegin()->first + 1; }

 private:
  std::map<Token, AddedToken> by_id_;
  AddedTokenFinder raw_;
  AddedTokenFinder normal_;
};

}  // namespace cobatch
