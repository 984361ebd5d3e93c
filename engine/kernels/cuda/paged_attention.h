#pragma once

#include "engine/kernels/cuda/queue.h"

namespace cobatch::cuda {

// The ops on the cache, with the device's copies of a step's segments.
class PagedAttention {
 public:
  explicit PagedAttention(Queue& queue) : queue_(queue) {}

  void store(ConstRows keys, ConstRows values, std::span<const Segment> segments, const KvPages& cache);
  RowsOf<const Bf16> fetch(const KvPages& cache, Segment segment, size_t first_position, size_t positions);
  void attend(ConstRows queries, std::span<const Segment> segments, const KvPages& cache,
              const AttentionRule& rule, size_t key_block, Rows y);

 private:
  struct Sent {
    const Segment* segments;
    const Segment* const* by_row;
  };
  Sent send(std::span<const Segment> segments, size_t rows);

  Queue& queue_;
  Mirror pages_;
  Mirror segments_;
  Mirror by_row_;
  Mirror tiles_;
  Mirror fetched_pages_;
  Buffer entries_;
  Buffer split_terms_;
  Buffer split_outputs_;
};

}  // namespace cobatch::cuda
