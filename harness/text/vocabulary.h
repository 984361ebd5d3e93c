#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/rows.h"

namespace cobatch {

inline constexpr Token kNoToken = UINT32_MAX;

// Throws an InputError for an id that is too high to be meant.
Token checked_id(uint64_t id);

// Spellings and their ids. Ids may have gaps.
class Vocabulary {
 public:
  void add(std::string_view spelling, uint64_t id);

  Token find(std::string_view spelling) const { return slots_[slot_of(spelling, hash_of(spelling))].id; }
  // As find, but sooner for many: their cache misses overlap.
  std::vector<Token> find_all(std::span<const std::string_view> spellings) const;
  const std::string* spelling(Token id) const { return id < id_end() && by_id_[id] ? &*by_id_[id] : nullptr; }
  size_t count() const { return count_; }
  size_t id_end() const { return by_id_.size(); }

 private:
  struct Slot {
    Token id = kNoToken;
    uint32_t hash = 0;
  };

  static uint32_t hash_of(std::string_view spelling) { return std::hash<std::string_view>{}(spelling); }
  size_t slot_of(std::string_view spelling, uint32_t hash) const;
  void grow();

  std::vector<std::optional<std::string>> by_id_;
  std::vector<Slot> slots_ = std::vector<Slot>(16);  // open addressing; a power of two, at most half full
  size_t count_ = 0;
};

}  // namespace cobatch
