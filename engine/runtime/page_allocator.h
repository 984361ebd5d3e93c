#pragma once

#include <cstdint>
#include <vector>

namespace cobatch {

// Hands out the numbers of cache pages. Derive from it for another order.
class PageAllocator {
 public:
  virtual ~PageAllocator() = default;

  // Starts over with all of `pages` free.
  virtual void reset(size_t pages) {
    free_.resize(pages);
    for (uint32_t& page : free_) page = static_cast<uint32_t>(--pages);
  }

  // The page released last, else the lowest unused one. Its old content is still there.
  virtual uint32_t take() {
    const uint32_t page = free_.at(free_.size() - 1);
    free_.pop_back();
    return page;
  }

  virtual void release(uint32_t page) { free_.push_back(page); }

 private:
  std::vector<uint32_t> free_;
};

}  // namespace cobatch
