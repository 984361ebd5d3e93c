#include "engine/kernels/cuda/paged_attention.h"

#include <algorithm>
#include <vector>

namespace cobatch::cuda {

PagedAttention::Sent PagedAttention::send(std::span<const Segment> segments, size_t rows) {
  std::vector<uint32_t> pages;
  for (const Segment& segment : segments)
    pages.insert(pages.end(), segment.pages.begin(), segment.pages.end());
  const auto* next_page = pages_.of<uint32_t>(queue_, pages);
  std::vector<Segment> moved(segments.begin(), segments.end());
  for (Segment& segment : moved) {
    segment.pages = {next_page, segment.pages.size()};
    next_page += segment.pages.size();
  }
  const auto* sent = segments_.of<Segment>(queue_, moved);
  std::vector<const Segment*> by_row(rows);
  for (size_t i = 0; i < segments.size(); ++i)
    std::ranges::fill(std::span(by_row).subspan(segments[i].first_row, segments[i].rows), sent + i);
  return {sent, by_row_.of<const Segment*>(queue_, by_row)};
}

void PagedAttention::store(ConstRows keys, ConstRows values, std::span<const Segment> segments,
                           const KvPages& cache) {
  queue_.for_each_value(StoreKv{keys, values, send(segments, keys.count).by_row, cache});
}

RowsOf<const Bf16> PagedAttention::fetch(const KvPages& cache, Segment segment, size_t first_position,
                                         size_t positions) {
  segment.pages = {fetched_pages_.of(queue_, segment.pages), segment.pages.size()};
  const size_t width = cache.shape.entry_values();
  const RowsOf<Bf16> entries{queue_.reserve<Bf16>(entries_, positions * width), positions, width};
  queue_.for_each_value(LoadKv{cache, segment, first_position, entries});
  return queue_.fetch<Bf16>(entries);
}

void PagedAttention::attend(ConstRows queries, std::span<const Segment> segments, const KvPages& cache,
                            const AttentionRule& rule, size_t key_block, Rows y) {
  const Sent sent = send(segments, y.count);
  const size_t group = queries.width / cache.shape.width();
  std::vector<QueryTile> tiles;
  size_t rows = 0;
  size_t most_keys = 0;
  for (size_t i = 0; i < segments.size(); ++i) {
    for (size_t first = 0; first < segments[i].rows * group; first += Attend::kQueries)
      tiles.push_back({sent.segments + i, first});
    rows += segments[i].rows;
    most_keys = std::max(most_keys, segments[i].cached + segments[i].rows);
  }
  if (rows < y.count) queue_.for_each_value(Clear{y});

  // With too few tiles to fill the device, the blocks of keys run side by side. They merge in the same order.
  const size_t tasks = tiles.size() * cache.shape.heads;
  const bool split = most_keys > key_block && tasks < 2 * queue_.device().multiprocessors();
  const size_t splits = split ? ceil_div(most_keys, key_block) : 0;
  const Attend call{queries,
                    tiles_.of<QueryTile>(queue_, tiles),
                    cache,
                    rule,
                    static_cast<uint32_t>(key_block),
                    splits,
                    queue_.reserve<SoftmaxTerms>(split_terms_, y.count * group * cache.shape.heads * splits),
                    queue_.reserve<float>(split_outputs_, y.count * y.width * splits),
                    y};
  queue_.launch({split ? tasks * splits : tasks, kBlockThreads, Attend::shared_bytes(cache.shape.head_dim)},
                call);
  if (split) queue_.for_each_value(MergeSplits{call, sent.by_row});
}

}  // namespace cobatch::cuda
