#pragma once

#include <span>

#include "engine/runtime/kv_cache.h"
#include "engine/runtime/parts.h"

namespace cobatch {

// Gives sequences their pages and takes them back, through the allocator and the prefix cache.
class Paging {
 public:
  Paging(const ModelConfig& config, EngineParts& parts, std::span<const Request> requests);

  std::span<const LayerCache> layers() const { return cache_.layers(); }

  // Starts a sequence from whatever prefix is cached, and returns its length.
  size_t resume(Sequence& sequence);
  void grow(Sequence& sequence, size_t tokens) const;
  void publish(const Sequence& sequence, size_t computed_before);
  void release(Sequence& sequence);

 private:
  void poison(std::span<const uint32_t> pages);

  EngineParts& parts_;
  size_t pages_;
  KvCache cache_;
  PrefixCache* prefixes_;
};

}  // namespace cobatch
