#pragma once

#include <memory>

#include "engine/ranks/dispatcher.h"
#include "engine/routing/router.h"
#include "engine/runtime/padding.h"
#include "engine/runtime/page_allocator.h"
#include "engine/runtime/prefix_cache.h"
#include "engine/runtime/sampler.h"
#include "engine/runtime/scheduler.h"

namespace cobatch {

// All that decides how a model runs, for one call of serve. Any part can be replaced or wrapped.
struct EngineParts {
  static constexpr size_t kDefaultPageSize = 16;

  std::unique_ptr<Ops> ops;
  std::unique_ptr<Router> router;
  std::unique_ptr<Scheduler> scheduler = std::make_unique<Scheduler>();
  std::unique_ptr<PageAllocator> pages = std::make_unique<PageAllocator>();
  std::unique_ptr<PrefixCache> prefixes = std::make_unique<PrefixCache>();
  std::unique_ptr<Sampler> sampler = std::make_unique<Sampler>();
  PaddingRule padding{};
  size_t page_size = kDefaultPageSize;
  CacheState cache_state = CacheState::kFresh;
  bool cache_prefixes = false;
  RankLayout layout{};                       // what `ops` and `dispatcher` were made for
  std::unique_ptr<Dispatcher> dispatcher{};  // null if the experts run in the forward pass itself
};

}  // namespace cobatch
