#include "harness/text/bpe.h"

#include <algorithm>
#include <bit>

#include "engine/base/error.h"
#include "harness/text/utf8.h"

namespace cobatch {
namespace {

constexpr uint64_t pack(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

void require_plain_bpe(const nlohmann::json& settings) {
  // Early files name no type.
  const char* implied = settings.contains("merges")   ? "BPE"
                        : settings.contains("unk_id") ? "Unigram"
                                                      : "WordPiece or WordLevel";
  const auto type = setting_or<std::string>(settings, "type", implied);
  if (type != "BPE") throw InputError("the model type {} is not supported; only BPE is", type);
  if (!settings.at("vocab").is_object() || !settings.at("merges").is_array())
    throw InputError("a BPE model needs a table 'vocab' and a list 'merges'");
  if (setting_or(settings, "dropout", 0.0) != 0) throw InputError("BPE dropout is not supported");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!setting_or<std::string>(settings, affix, "").empty()) throw InputError("{} is not supported", affix);
  }
}

}  // namespace

Bpe::Bpe(const nlohmann::json& settings, Vocabulary vocabulary, std::span<const MergeRule> merges)
    : vocabulary_(std::move(vocabulary)),
      fuse_unknown_(setting_or(settings, "fuse_unk", false)),
      whole_words_first_(setting_or(settings, "ignore_merges", false)) {
  require_plain_bpe(settings);
  if (const auto name = setting_or<nlohmann::json>(settings, "unk_token", nullptr); !name.is_null())
    unknown_ = name.get<std::string>();
  for (char32_t code = 0; code < short_characters_.size(); ++code)
    short_characters_[code] = vocabulary_.find(to_utf8(code));
  const bool byte_fallback = setting_or(settings, "byte_fallback", false);
  for (size_t byte = 0; byte < fallback_bytes_.size(); ++byte)
    fallback_bytes_[byte] = byte_fallback ? vocabulary_.find(fmt::format("<0x{:02X}>", byte)) : kNoToken;
  index_merges(merges);
}

void Bpe::index_merges(std::span<const MergeRule> merges) {
  constexpr size_t kBatch = 128;
  slots_.resize(std::bit_ceil(2 * merges.size() + 1));
  for (uint32_t first = 0; first < merges.size(); first += kBatch) {
    std::vector<std::string_view> parts;  // [merge][left, right, joined]
    for (const MergeRule& rule : merges.subspan(first, std::min(kBatch, merges.size() - first))) {
      const std::string_view joined = rule.joined;
      parts.insert(parts.end(), {joined.substr(0, rule.left_size), joined.substr(rule.left_size), joined});
    }
    const std::vector<Token> ids = vocabulary_.find_all(parts);
    if (const size_t lacking = std::ranges::find(ids, kNoToken) - ids.begin(); lacking < ids.size()) {
      throw InputError("merge {} needs the token '{:.100}', which the vocabulary lacks",
                       first + lacking / 3 + 1, parts[lacking]);
    }
    for (uint32_t i = 0; i < ids.size(); i += 3) {
      const uint64_t pair = pack(ids[i], ids[i + 1]);
      slots_[slot_of(pair)] = {pair, {first + i / 3, ids[i + 2]}};
    }
  }
}

size_t Bpe::slot_of(uint64_t pair) const {
  const size_t mask = slots_.size() - 1;
  size_t index = (pair * 0x9E3779B97F4A7C15) >> 36 & mask;
  while (slots_[index].pair != pair && slots_[index].merge.rank != kNone) index = (index + 1) & mask;
  return index;
}

Token Bpe::unknown_id() const {
  const Token id = vocabulary_.find(*unknown_);
  if (id == kNoToken)
    throw InputError("the text needs the unk_token '{}', which the vocabulary lacks", *unknown_);
  return id;
}

bool Bpe::append_bytes(std::string_view character, std::vector<Token>& tokens) const {
  const auto id_of = [&](char byte) { return fallback_bytes_[static_cast<uint8_t>(byte)]; };
  if (std::ranges::count(character, kNoToken, id_of) > 0) return false;
  std::ranges::transform(character, std::back_inserter(tokens), id_of);
  return true;
}

// As in the library, an unknown character comes out after any fallback bytes that follow it, and is dropped
// if there is no unk_token.
void Bpe::append_characters(std::string_view word, std::vector<Token>& tokens) const {
  bool unknown_waits = false;
  for (size_t offset = 0; offset < word.size();) {
    const auto [code, size] = character_at(word, offset);
    const std::string_view character = word.substr(offset, size);
    offset += size;
    const Token id = code < short_characters_.size() ? short_characters_[code] : vocabulary_.find(character);
    if (id != kNoToken) {
      if (std::exchange(unknown_waits, false)) tokens.push_back(unknown_id());
      tokens.push_back(id);
    } else if (!append_bytes(character, tokens) && unknown_) {
      if (std::exchange(unknown_waits, true) && !fuse_unknown_) tokens.push_back(unknown_id());
    }
  }
  if (unknown_waits) tokens.push_back(unknown_id());
}

void Bpe::join_pairs(Scratch& scratch) const {
  std::vector<Symbol>& symbols = scratch.symbols;
  std::vector<uint64_t>& queue = scratch.queue;
  const auto offer = [&](uint32_t position) {
    Symbol& left = symbols[position];
    left.with_next =
        left.next == kNone ? Merge{} : slots_[slot_of(pack(left.id, symbols[left.next].id))].merge;
    if (left.with_next.rank == kNone) return;
    queue.push_back(pack(left.with_next.rank, position));
    std::ranges::push_heap(queue, std::greater{});
  };
  for (uint32_t position = 0; position < symbols.size(); ++position) offer(position);
  while (!queue.empty()) {
    const uint64_t best = queue.front();
    std::ranges::pop_heap(queue, std::greater{});
    queue.pop_back();
    const auto position = static_cast<uint32_t>(best);
    Symbol& left = symbols[position];
    if (left.with_next.rank != best >> 32) continue;  // one of the two has been joined since
    Symbol& right = symbols[left.next];
    right.with_next = {};
    left.id = left.with_next.joined;
    left.next = right.next;
    if (left.next != kNone) symbols[left.next].previous = position;
    if (left.previous != kNone) offer(left.previous);
    offer(position);
  }
}

void Bpe::encode(std::string_view word, Scratch& scratch, std::vector<Token>& tokens) const {
  if (word.size() >= kNone)
    throw InputError("the text has a word of {} bytes; the limit is 4 GiB", word.size());
  if (const Token whole = whole_words_first_ ? vocabulary_.find(word) : kNoToken; whole != kNoToken) {
    tokens.push_back(whole);
    return;
  }
  const size_t first = tokens.size();
  append_characters(word, tokens);
  const auto count = static_cast<uint32_t>(tokens.size() - first);
  if (count < 2) return;

  scratch.symbols.clear();
  scratch.symbols.reserve(count);
  for (uint32_t i = 0; i < count; ++i)
    scratch.symbols.push_back(
        {tokens[first + i], i == 0 ? kNone : i - 1, i + 1 == count ? kNone : i + 1, {}});
  join_pairs(scratch);
  tokens.resize(first);
  for (uint32_t i = 0; i != kNone; i = scratch.symbols[i].next) tokens.push_back(scratch.symbols[i].id);
}

}  // namespace cobatch
