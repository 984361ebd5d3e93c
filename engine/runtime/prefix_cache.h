#pragma once

#include <map>
#include <span>
#include <vector>

#include "engine/base/rows.h"
#include "engine/runtime/page_allocator.h"

namespace cobatch {

// Remembers full pages by the tokens that lead up to their end. Derive from it for another match.
class PrefixCache {
 public:
  virtual ~PrefixCache() = default;

  // The pages of the longest known prefix that leaves at least one token to compute.
  virtual std::vector<uint32_t> match(std::span<const Token> tokens, size_t page_size) const;

  // Becomes a holder of each full page that it does not know yet.
  void remember(std::span<const Token> tokens, std::span<const uint32_t> pages, size_t page_size,
                PageAllocator& allocator);

 private:
  static constexpr uint32_t kNoPage = UINT32_MAX;

  std::map<std::pair<uint32_t, std::vector<Token>>, uint32_t>
      pages_;  // by the page before and their own tokens
};

}  // namespace cobatch
