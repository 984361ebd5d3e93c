#include "harness/text/vocabulary.h"

#include <algorithm>
#include <utility>

#include "engine/base/error.h"

namespace cobatch {

Token checked_id(uint64_t id) {
  constexpr uint64_t kMaxId = (1 << 22) - 1;
  if (id > kMaxId) throw InputError("a token has the id {}; the limit is {}", id, kMaxId);
  return static_cast<Token>(id);
}

void Vocabulary::add(std::string_view spelling, uint64_t id) {
  const Token token = checked_id(id);
  if (token >= by_id_.size()) by_id_.resize(token + 1);
  if (by_id_[token])
    throw InputError("the tokens '{:.100}' and '{:.100}' both have the id {}", *by_id_[token], spelling, id);
  if (2 * ++count_ > slots_.size()) grow();
  const uint32_t hash = hash_of(spelling);
  Slot& slot = slots_[slot_of(spelling, hash)];
  if (slot.id != kNoToken) throw InputError("the token '{:.100}' appears twice", spelling);
  slot = {token, hash};
  by_id_[token] = spelling;
}

std::vector<Token> Vocabulary::find_all(std::span<const std::string_view> spellings) const {
  std::vector<uint32_t> hashes(spellings.size());
  std::ranges::transform(spellings, hashes.begin(), hash_of);
  for (const uint32_t hash : hashes) {
    if (const Token id = slots_[hash & (slots_.size() - 1)].id; id != kNoToken)
      __builtin_prefetch(&by_id_[id]);
  }
  std::vector<Token> ids(spellings.size());
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = slots_[slot_of(spellings[i], hashes[i])].id;
  return ids;
}

size_t Vocabulary::slot_of(std::string_view spelling, uint32_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t index = hash & mask;; index = (index + 1) & mask) {
    const Slot& slot = slots_[index];
    if (slot.id == kNoToken || (slot.hash == hash && *by_id_[slot.id] == spelling)) return index;
  }
}

void Vocabulary::grow() {
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
    if (slot.id != kNoToken) slots_[slot_of(*by_id_[slot.id], slot.hash)] = slot;
  }
}

}  // namespace cobatch
