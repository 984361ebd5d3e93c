#pragma once

#include <cstdint>
#include <vector>

#include "engine/base/names.h"

namespace cobatch {

// kFragmented hands pages out in a scrambled order. kPoisoned fills every free page with NaN.
enum class CacheState : uint8_t { kFresh, kFragmented, kPoisoned };
constexpr auto enum_names(CacheState) { return spellings("fresh", "fragmented", "poisoned"); }

// Hands out the numbers of cache pages, and counts their holders. Derive from it for another order.
class PageAllocator {
 public:
  virtual ~PageAllocator() = default;

  // Starts over with all of `pages` free.
  virtual void reset(size_t pages, bool scrambled);

  // The page freed last, else an unused one. Its old content is still there.
  virtual uint32_t take();

  void share(uint32_t page) { ++holders_.at(page); }

  // Returns whether that was the last holder.
  virtual bool release(uint32_t page);

 private:
  std::vector<uint32_t> free_;
  std::vector<uint32_t> holders_;
};

}  // namespace cobatch
