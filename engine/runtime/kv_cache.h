#pragma once

#include <span>
#include <vector>

#include "engine/kernels/ops.h"
#include "engine/model/config.h"
#include "engine/model/step.h"

namespace cobatch {

// The memory of the cache. A page number stands for the same positions in every layer.
class KvCache {
 public:
  KvCache(const ModelConfig& config, size_t page_size, size_t pages, size_t log_width, Ops& ops);

  std::span<const LayerCache> layers() const { return layers_; }

 private:
  Buffer storage_;
  std::vector<uint32_t> routing_log_;
  std::vector<LayerCache> layers_;
};

}  // namespace cobatch
