#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/ranks/layout.h"

namespace cobatch {

// What moved between rank 0 and the others, summed over layers and steps.
struct Traffic {
  uint64_t tokens = 0;     // that were routed, once for each layer
  uint64_t rows_sent = 0;  // a token goes once to each other rank that has experts of it
  uint64_t rows_returned = 0;
  uint64_t bytes = 0;            // of those rows
  uint64_t other_bytes = 0;      // of tables and traces
  size_t most_ranks = 0;         // that one token reached
  bool copied = false;           // whether a copy of an expert ever served a token
  std::vector<uint64_t> load{};  // the slots that each rank computed

  void add(const Traffic& other);
};

// What tokens with these experts will cause, without copies. `sums` says whether a rank returns one row for
// each token, instead of one for each expert.
Traffic predict_traffic(const RankLayout& layout, size_t experts, size_t hidden,
                        std::span<const std::vector<uint32_t>> choices, bool sums, bool rows_by_slot);

}  // namespace cobatch
