#pragma once

#include <array>
#include <span>

#include "harness/text/tokenizer_file.h"

namespace cobatch {

// Byte-pair encoding: a word starts as characters, and the pair of lowest rank is joined, leftmost first,
// until no pair has a rank.
class Bpe {
  static constexpr uint32_t kNone = UINT32_MAX;

  struct Merge {
    uint32_t rank = kNone;
    Token joined = kNoToken;
  };

  struct Symbol {
    Token id;
    uint32_t previous;
    uint32_t next;
    Merge with_next;
  };

 public:
  // Memory that one caller reuses from word to word.
  struct Scratch {
    std::vector<Symbol> symbols;
    std::vector<uint64_t> queue;  // a heap of rank << 32 | position
  };

  Bpe(const nlohmann::json& settings, Vocabulary vocabulary, std::span<const MergeRule> merges);

  // Appends to `tokens`, in time n log n.
  void encode(std::string_view word, Scratch& scratch, std::vector<Token>& tokens) const;

  const Vocabulary& vocabulary() const { return vocabulary_; }

 private:
  struct Slot {
    uint64_t pair = UINT64_MAX;
    Merge merge;
  };

  void index_merges(std::span<const MergeRule> merges);
  size_t slot_of(uint64_t pair) const;
  void append_characters(std::string_view word, std::vector<Token>& tokens) const;
  bool append_bytes(std::string_view character, std::vector<Token>& tokens) const;
  Token unknown_id() const;
  void join_pairs(Scratch& scratch) const;

  Vocabulary vocabulary_;
  std::vector<Slot> slots_;                    // open addressing; a power of two, at most half full
  std::array<Token, 0x800> short_characters_;  // by code point, which saves most searches
  std::array<Token, 256> fallback_bytes_;
  std::optional<std::string> unknown_;
  bool fuse_unknown_;
  bool whole_words_first_;
};

}  // namespace cobatch
