#include "engine/runtime/page_allocator.h"

#include <numeric>

#include "engine/base/error.h"
#include "engine/numerics/random.h"

namespace cobatch {

void PageAllocator::reset(size_t pages, bool scrambled) {
  holders_.assign(pages, 0);
  free_.resize(pages);
  std::iota(free_.rbegin(), free_.rend(), 0U);
  for (size_t i = 1; scrambled && i < pages; ++i) std::swap(free_[i], free_[Random(pages).below(i, i)]);
}

uint32_t PageAllocator::take() {
  if (free_.empty()) throw RunError("the cache has no free page");
  const uint32_t page = free_.back();
  free_.pop_back();
  holders_[page] = 1;
  return page;
}

bool PageAllocator::release(uint32_t page) {
  if (holders_.at(page) == 0 || --holders_[page] > 0) return false;
  free_.push_back(page);
  return true;
}

}  // namespace cobatch
