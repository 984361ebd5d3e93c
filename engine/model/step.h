#pragma once

#include <vector>

#include "engine/base/rows.h"
#include "engine/kernels/kv_pages.h"
#include "engine/routing/procedure.h"

namespace cobatch {

// What a layer keeps of earlier steps, page by page.
struct LayerCache {
  KvPages kv;
  uint32_t* routing_log = nullptr;  // in host memory
};

// One forward pass: prefill and decode rows of any number of requests.
struct Step {
  size_t index = 0;
  std::vector<Token> tokens;  // [rows]
  std::vector<TokenPlace>
      places;  // [rows]; a row's sequence is the number of its segment, but padding may have none
  std::vector<Segment> segments;
  std::vector<size_t> sampled;  // the rows that need logits, ascending

  size_t rows() const { return tokens.size(); }
  size_t request_of(size_t row) const { return segments[places[row].sequence].request; }
};

}  // namespace cobatch
