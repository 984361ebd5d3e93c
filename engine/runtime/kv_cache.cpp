#include "engine/runtime/kv_cache.h"

#include "engine/model/footprint.h"

namespace cobatch {

KvCache::KvCache(const ModelConfig& config, size_t page_size, size_t pages, size_t log_width, Ops& ops) {
  const size_t tokens = pages * page_size;
  check_fits_in_memory("the batch's keys and values",
                       static_cast<double>(tokens) * static_cast<double>(cache_bytes_per_token(config)));
  storage_ = ops.allocate(tokens * cache_bytes_per_token(config));
  routing_log_.resize(config.layers.size() * tokens * log_width);
  Bf16* next = storage_.as<Bf16>();
  for (size_t layer = 0; layer < config.layers.size(); ++layer) {
    const KvShape shape = config.cache_shape(layer, page_size);
    layers_.push_back({{shape, next}, routing_log_.data() + layer * tokens * log_width});
    next += pages * shape.page_values();
  }
}

}  // namespace cobatch
