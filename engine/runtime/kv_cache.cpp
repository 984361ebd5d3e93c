#include "engine/runtime/kv_cache.h"

namespace cobatch {

KvCache::KvCache(const ModelConfig& config, size_t page_size, size_t pages, size_t log_width, Ops& ops) {
  const size_t tokens = pages * page_size;
  check_fits_in_memory("the batch's keys and values",
                       static_cast<double>(tokens) * static_cast<double>(bytes_per_token(config)));
  storage_ = ops.allocate(tokens * bytes_per_token(config));
  routing_log_.resize(config.layers.size() * tokens * log_width);
  const KvShape shape{config.kv_heads, config.head_dim, page_size};
  for (size_t layer = 0; layer < config.layers.size(); ++layer) {
    layers_.push_back({{shape, storage_.as<Bf16>() + layer * pages * shape.page_values()},
                       routing_log_.data() + layer * tokens * log_width});
  }
}

}  // namespace cobatch
