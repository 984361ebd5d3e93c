#include "engine/runtime/prefix_cache.h"

namespace cobatch {

std::vector<uint32_t> PrefixCache::match(std::span<const Token> tokens, size_t page_size) const {
  std::vector<uint32_t> pages;
  for (; tokens.size() > page_size; tokens = tokens.subspan(page_size)) {
    const auto own = tokens.first(page_size);
    const auto found = pages_.find({pages.empty() ? kNoPage : pages.back(), {own.begin(), own.end()}});
    if (found == pages_.end()) break;
    pages.push_back(found->second);
  }
  return pages;
}

void PrefixCache::remember(std::span<const Token> tokens, std::span<const uint32_t> pages, size_t page_size,
                           PageAllocator& allocator) {
  uint32_t before = kNoPage;
  for (size_t page = 0; page < tokens.size() / page_size; ++page) {
    const auto own = tokens.subspan(page * page_size, page_size);
    const auto [entry, fresh] = pages_.try_emplace({before, {own.begin(), own.end()}}, pages[page]);
    if (fresh) allocator.share(pages[page]);
    before = entry->second;
  }
}

}  // namespace cobatch
