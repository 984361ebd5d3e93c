#include "engine/runtime/paging.h"

#include <numeric>

namespace cobatch {
namespace {

// Nothing is ever evicted, and a recomputation may leave pages behind in the prefix cache.
size_t pages_needed(std::span<const Request> requests, const EngineParts& parts) {
  size_t pages = 0;
  for (const Request& request : requests) {
    pages += ceil_div(request.positions(), parts.page_size) *
             (parts.cache_prefixes && !request.script.preempt.empty() ? 2 : 1);
  }
  return pages;
}

}  // namespace

Paging::Paging(const ModelConfig& config, EngineParts& parts, std::span<const Request> requests)
    : parts_(parts),
      pages_(pages_needed(requests, parts)),
      cache_(config, parts.page_size, pages_, parts.router->log_width(), *parts.ops),
      // A layer that tokens can skip packs its keys closer, so its pages do not follow positions.
      prefixes_(parts.cache_prefixes && !parts.router->rule().skips_layers() ? parts.prefixes.get()
                                                                             : nullptr) {
  parts.pages->reset(pages_, parts.cache_state == CacheState::kFragmented);
  std::vector<uint32_t> all(parts.cache_state == CacheState::kPoisoned ? pages_ : 0);
  std::iota(all.begin(), all.end(), 0U);
  poison(all);
}

size_t Paging::resume(Sequence& sequence) {
  if (prefixes_ == nullptr) return 0;
  sequence.pages = prefixes_->match(sequence.tokens, parts_.page_size);
  for (const uint32_t page : sequence.pages) parts_.pages->share(page);
  sequence.computed = sequence.pages.size() * parts_.page_size;
  return sequence.computed;
}

void Paging::grow(Sequence& sequence, size_t tokens) const {
  while (sequence.pages.size() * parts_.page_size < tokens) sequence.pages.push_back(parts_.pages->take());
}

void Paging::publish(const Sequence& sequence, size_t computed_before) {
  if (prefixes_ == nullptr || sequence.computed / parts_.page_size == computed_before / parts_.page_size)
    return;
  prefixes_->remember(std::span(sequence.tokens).first(sequence.computed), sequence.pages, parts_.page_size,
                      *parts_.pages);
}

void Paging::release(Sequence& sequence) {
  std::erase_if(sequence.pages, [&](uint32_t page) { return !parts_.pages->release(page); });
  if (parts_.cache_state == CacheState::kPoisoned) poison(sequence.pages);
  sequence.pages.clear();
  sequence.computed = 0;
}

// Through the backend's own store, as the cache may not be in host memory.
void Paging::poison(std::span<const uint32_t> pages) {
  if (pages.empty()) return;
  size_t width = 0;
  for (const LayerCache& layer : cache_.layers()) width = std::max(width, layer.kv.shape.width());
  const Buffer buffer = parts_.ops->allocate(width * sizeof(float));
  const Rows row{buffer.as<float>(), 1, width};
  parts_.ops->combine({}, {{}, {}, {0, 0}, {}}, {}, {}, row);  // zeros
  parts_.ops->scale(Scaling::kDivide, row, 0.0F);
  const Segment segment{0, 0, pages.size() * parts_.page_size, 0, pages};
  for (const LayerCache& layer : cache_.layers()) {
    const ConstRows everywhere{row.data, segment.rows, layer.kv.shape.width(), 0};
    parts_.ops->store_kv(everywhere, everywhere, {&segment, 1}, layer.kv);
  }
}

}  // namespace cobatch
