// 16 queries against one block of keys at a time. A thread takes a key for the scores, a warp takes a query
// for the softmax, and a thread takes 4 queries by 2 dimensions for the values.
#pragma once

#include "engine/kernels/cuda/device/warp.h"

namespace cobatch::cuda {

class TileAttender {
 public:
  COBATCH_DEVICE TileAttender(const Attend& call, uint32_t task, std::byte* shared)
      : call_(call),
        shared_(*reinterpret_cast<Attend::Shared*>(shared)),
        queries_(reinterpret_cast<float*>(shared + sizeof(Attend::Shared))),
        head_dim_(call.cache.shape.head_dim),
        value_dim_(call.cache.shape.value_dim()),
        group_(call.queries.width / call.cache.shape.width()),
        kv_head_(task % call.cache.shape.heads) {
    const QueryTile tile = call.tiles[task / call.cache.shape.heads];
    segment_ = *tile.segment;
    first_ = tile.first;
    count_ = least<uint32_t>(kQueries, segment_.rows * group_ - first_);
  }

  COBATCH_DEVICE uint32_t keys() const { return keys_of(count_ - 1); }

  COBATCH_DEVICE uint32_t first_key() const { return first_key_of(0); }

  COBATCH_DEVICE void load_queries() {
    for (uint32_t query = warp_index(); query < kQueries; query += kWarps) {
      const float* own = head_of(call_.queries, head_dim_, least(query, count_ - 1));
      for (uint32_t dim = lane_index(); dim < head_dim_; dim += kWarp)
        queries_[dim * kQueries + query] = widen(to_operand(own[dim]));
      if (lane_index() == 0) shared_.states[query] = initial_terms(call_.rule.sinks, head_number(query));
    }
  }

  COBATCH_DEVICE void attend_block(uint32_t start) {
    sync_block();
    if (thread_index() < least(call_.key_block, keys() - start)) score_key(start);
    sync_block();
    for (uint32_t query = warp_index(); query < kQueries; query += kWarps) weigh_keys(query, start);
    sync_block();
    const uint32_t pairs = value_dim_ / 2;
    for (uint32_t item = thread_index(); item < ceil_div(count_, kAtOnce) * pairs; item += kBlockThreads)
      sum_values(item / pairs * kAtOnce, item % pairs * 2, start);
  }

 private:
  static constexpr uint32_t kQueries = Attend::kQueries;
  static constexpr uint32_t kWarps = kBlockThreads / kWarp;
  static constexpr uint32_t kAtOnce = 4;
  static_assert(kKeyBlock == kBlockThreads && kKeyBlock <= kProductBlock);

  COBATCH_DEVICE uint32_t token_of(uint32_t query) const { return (first_ + query) / group_; }
  COBATCH_DEVICE uint32_t head_number(uint32_t query) const {
    return kv_head_ * group_ + (first_ + query) % group_;
  }
  COBATCH_DEVICE uint32_t keys_of(uint32_t query) const { return segment_.cached + token_of(query) + 1; }
  COBATCH_DEVICE uint32_t first_key_of(uint32_t query) const {
    return call_.rule.sight.first_key(keys_of(query) - 1);
  }

  template <class T>
  COBATCH_DEVICE T* head_of(RowsOf<T> tensor, uint32_t width, uint32_t query) const {
    return row_of(tensor, segment_.first_row + token_of(query)) + head_number(query) * width;
  }

  COBATCH_DEVICE size_t split_of(uint32_t query, uint32_t start) const {
    const size_t head =
        (segment_.first_row + token_of(query)) * group_ * call_.cache.shape.heads + head_number(query);
    return head * call_.splits + start / call_.key_block;
  }

  COBATCH_DEVICE void score_key(uint32_t start) {
    const Bf16* key = call_.cache.key(segment_, kv_head_, start + thread_index());
    shared_.values[thread_index()] = call_.cache.value(segment_, kv_head_, start + thread_index());
    float totals[kQueries] = {};
    for (uint32_t first = 0; first < head_dim_; first += kProductBlock) {
      float chains[kQueries] = {};
      const auto end = least<uint32_t>(head_dim_, first + kProductBlock);
      COBATCH_UNROLL(8)
      for (uint32_t dim = first; dim < end; dim += 2) {
        const auto pair = load<uint32_t>(key + call_.cache.key_index(dim));
        COBATCH_UNROLL()
        for (uint32_t query = 0; query < kQueries; query += kAtOnce) {
          const auto even = load<Wide<float>>(queries_ + dim * kQueries + query);
          const auto odd = load<Wide<float>>(queries_ + (dim + 1) * kQueries + query);
          COBATCH_UNROLL()
          for (uint32_t i = 0; i < kAtOnce; ++i) {
            float& chain = chains[query + i];
            chain = std::fma(even.at[i], even_of(pair), std::fma(odd.at[i], odd_of(pair), chain));
          }
        }
      }
      COBATCH_UNROLL()
      for (uint32_t query = 0; query < kQueries; ++query) totals[query] += chains[query];
    }
    COBATCH_UNROLL()
    for (uint32_t query = 0; query < kQueries; ++query)
      shared_.scores[thread_index()][query] = totals[query] * call_.rule.scale;
  }

  // Turns a query's scores into operands, as far as it sees. A query beyond the tile sees nothing.
  COBATCH_DEVICE void weigh_keys(uint32_t query, uint32_t start) {
    const bool sees =
        query < count_ && keys_of(query) > start && first_key_of(query) < start + call_.key_block;
    const uint32_t unseen = sees && first_key_of(query) > start ? first_key_of(query) - start : 0;
    const uint32_t visible = sees ? least(call_.key_block, keys_of(query) - start) : 0;
    if (lane_index() == 0) {
      shared_.unseen[query] = unseen;
      shared_.visible[query] = visible;
    }
    if (!sees) return;
    for (uint32_t key = lane_index(); key < unseen; key += kWarp)
      shared_.scores[key][query] = -math::kInfinity;
    constexpr uint32_t kStride = sizeof shared_.scores[0] / sizeof(float);
    const SoftmaxTerms terms = warp_exponentiate(&shared_.scores[0][query], visible, kStride);
    for (uint32_t key = lane_index(); key < visible; key += kWarp)
      shared_.scores[key][query] = widen(to_operand(shared_.scores[key][query]));
    if (lane_index() != 0) return;
    if (call_.splits > 0) {
      call_.split_terms[split_of(query, start)] = terms;
    } else {
      shared_.rescalings[query] = merge_terms(shared_.states[query], terms);
    }
  }

  // kMasked leaves out the queries that do not see this key, as 0 * NaN would be NaN.
  template <bool kMasked>
  COBATCH_DEVICE void add_value(uint32_t key, uint32_t query, uint32_t dim,
                                float (&chains)[kAtOnce][2]) const {
    const auto pair = load<uint32_t>(shared_.values[key] + call_.cache.value_index(dim));
    const auto weights = load<Wide<float>>(&shared_.scores[key][query]);
    COBATCH_UNROLL()
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      if (kMasked && (key < shared_.unseen[query + i] || key >= shared_.visible[query + i])) continue;
      chains[i][0] = std::fma(weights.at[i], even_of(pair), chains[i][0]);
      chains[i][1] = std::fma(weights.at[i], odd_of(pair), chains[i][1]);
    }
  }

  COBATCH_DEVICE void sum_values(uint32_t query, uint32_t dim, uint32_t start) const {
    uint32_t seen_by_all = kKeyBlock;  // from key 0 on
    uint32_t first_seen = kKeyBlock;
    uint32_t end_seen = 0;
    for (uint32_t i = query; i < least(query + kAtOnce, count_); ++i) {
      seen_by_all = least(seen_by_all, shared_.unseen[i] == 0 ? shared_.visible[i] / 2 * 2 : 0);
      if (shared_.visible[i] == 0) continue;
      first_seen = least(first_seen, shared_.unseen[i] / 2 * 2);
      end_seen = shared_.visible[i];
    }
    float chains[kAtOnce][2] = {};
    COBATCH_UNROLL(8)
    for (uint32_t key = 0; key < seen_by_all; key += 2) {
      add_value<false>(key + 1, query, dim, chains);
      add_value<false>(key, query, dim, chains);
    }
    COBATCH_UNROLL(1)
    for (uint32_t key = first_seen + seen_by_all; key < end_seen; key += 2) {
      if (key + 1 < end_seen) add_value<true>(key + 1, query, dim, chains);
      add_value<true>(key, query, dim, chains);
    }
    COBATCH_UNROLL()
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      if (shared_.visible[query + i] == 0) continue;
      take_in(query + i, dim, start, chains[i][0]);
      take_in(query + i, dim + 1, start, chains[i][1]);
    }
  }

  COBATCH_DEVICE void take_in(uint32_t query, uint32_t dim, uint32_t start, float block_output) const {
    if (call_.splits > 0) {
      call_.split_outputs[split_of(query, start) * value_dim_ + dim] = block_output;
      return;
    }
    float& y = head_of(call_.y, value_dim_, query)[dim];
    const float merged =
        shared_.rescalings[query].merge(start <= first_key_of(query) ? 0.0F : y, block_output);
    y = start + call_.key_block < keys_of(query) ? merged : merged / shared_.states[query].sum;
  }

  const Attend& call_;
  Attend::Shared& shared_;
  float* queries_;  // [head_dim][kQueries], shared
  uint32_t head_dim_;
  uint32_t value_dim_;
  uint32_t group_;
  uint32_t kv_head_;
  Segment segment_;
  uint32_t first_;
  uint32_t count_;
};

COBATCH_DEVICE void run(const Attend& call, std::byte* shared) {
  const uint32_t splits = call.splits > 0 ? call.splits : 1;
  TileAttender attender(call, block_index() / splits, shared);
  const uint32_t first_block = attender.first_key() / call.key_block;
  const uint32_t block = call.splits > 0 ? block_index() % splits : first_block;
  const uint32_t first = block * call.key_block;
  if (block < first_block || first >= attender.keys()) return;
  attender.load_queries();
  const uint32_t end = call.splits > 0 ? first + 1 : attender.keys();
  for (uint32_t start = first; start < end; start += call.key_block) attender.attend_block(start);
}

COBATCH_DEVICE void compute(const MergeSplits& call, uint32_t row, uint32_t i) {
  const Segment* segment = call.segments[row];
  if (segment == nullptr) return;
  const uint32_t value_dim = call.cache.shape.value_dim();
  const uint32_t keys = segment->cached + row - segment->first_row + 1;
  const uint32_t first_block = call.rule.sight.first_key(keys - 1) / call.key_block;
  size_t split = (row * call.y.width + i) / value_dim * call.splits + first_block;
  SoftmaxTerms state = initial_terms(call.rule.sinks, i / value_dim);
  float output = 0.0F;
  for (uint32_t start = first_block * call.key_block; start < keys; start += call.key_block, ++split) {
    output = merge_terms(state, call.split_terms[split])
                 .merge(output, call.split_outputs[split * value_dim + i % value_dim]);
  }
  row_of(call.y, row)[i] = output / state.sum;
}

}  // namespace cobatch::cuda
