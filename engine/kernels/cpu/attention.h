#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/base/memory.h"
#include "engine/kernels/attention_rule.h"
#include "engine/kernels/cpu/panel_product.h"
#include "engine/kernels/kv_pages.h"
#include "engine/numerics/reduce.h"

COBATCH_BEGIN_TARGET
namespace cobatch::COBATCH_TARGET {

// Some tokens of one segment, with some of the query heads that share one head of the cache.
struct AttentionTask {
  const Segment* segment;
  size_t kv_head;
  size_t first_head;
  size_t heads;
  size_t first_token;  // within the segment
  size_t tokens;
};

struct AttentionCall {
  ConstRows queries;
  KvPages cache;
  AttentionRule rule;
  size_t block;  // at most kKeyBlock
  Rows y;
};

// One thread's attention. Each block of keys and values is copied from its pages into panels, so that the
// page size does not matter and the products are those of every matrix.
class Attender {
 public:
  static constexpr size_t kMaxQueries = 96;  // tokens times heads in a task

  void run(const AttentionCall& call, const AttentionTask& task) {
    if (attend(call, task) || task.tokens == 1) return;
    // A token gives a value that it does not see weight 0, but 0 * NaN is NaN. Alone, it never meets that
    // value.
    for (size_t token = 0; token < task.tokens; ++token) {
      attend(call, {task.segment, task.kv_head, task.first_head, task.heads, task.first_token + token, 1});
    }
  }

 private:
  static constexpr size_t kScoreStride = kKeyBlock + 32;  // keeps the rows in different cache sets

  void reserve(size_t head_dim) {
    if (head_dim == head_dim_) return;
    head_dim_ = head_dim;
    padded_dim_ = round_up(head_dim, kPanelWidth);
    queries_ = host_buffer(kMaxQueries * padded_dim_ * sizeof(Operand));
    scores_ = host_buffer(kMaxQueries * kScoreStride * sizeof(float));
    probabilities_ = host_buffer(kMaxQueries * kScoreStride * sizeof(Operand));
    outputs_ = host_buffer(kMaxQueries * padded_dim_ * sizeof(float));
    panel_ = host_buffer(std::max(head_dim, kKeyBlock) / 2 * kPanelWidth * sizeof(OperandPair));
    std::memset(panel_.as<void>(), 0, panel_.bytes());  // unused columns are multiplied too
    for (size_t row = 0; row < kMaxQueries; ++row) {
      query_rows_[row] = queries_.as<Operand>() + row * padded_dim_;
      probability_rows_[row] = probabilities_.as<Operand>() + row * kScoreStride;
    }
  }

  // Returns whether all outputs are finite.
  bool attend(const AttentionCall& call, const AttentionTask& task) {
    reserve(call.cache.shape.head_dim);
    const size_t rows = task.tokens * task.heads;
    for (size_t row = 0; row < rows; ++row) {
      make_operands(head_of(call.queries, head_dim_, task, row), query_rows_[row]);
      std::ranges::fill(output_of(call, task, row), 0.0F);
      states_[row] = initial_terms(call.rule.sinks, task.first_head + row % task.heads);
    }
    const size_t first_position = task.segment->cached + task.first_token;
    const size_t first_key = call.rule.sight.first_key(first_position);
    const size_t end = first_position + task.tokens;
    for (size_t start = first_key / call.block * call.block; start < end; start += call.block) {
      // Leaving out whole rounds of the row sum's lanes changes no bit.
      const size_t from = std::max(start, first_key / kSumLanes * kSumLanes);
      attend_block(call, task, from, std::min(start + call.block, end) - from);
    }
    bool finite = true;
    for (size_t row = 0; row < rows; ++row) {
      divide(output_of(call, task, row), states_[row].sum);
      finite = finite && all_finite(output_of(call, task, row));
    }
    return finite;
  }

  void attend_block(const AttentionCall& call, const AttentionTask& task, size_t start, size_t keys) {
    const size_t first_position = task.segment->cached + task.first_token;
    const auto unseen = [&](size_t token) {
      return std::max(call.rule.sight.first_key(first_position + token), start) - start;
    };
    // The tokens before and after these see none of the keys.
    const size_t first = start > first_position ? (start - first_position) * task.heads : 0;
    size_t end_token = task.tokens;
    while (unseen(end_token - 1) >= keys) --end_token;
    const size_t rows = end_token * task.heads - first;
    const Panel panel{panel_.as<uint8_t>()};
    auto* scores = scores_.as<float>();
    auto* outputs = outputs_.as<float>();

    for (size_t column = 0; column < keys; column += kPanelWidth) {
      const size_t count = std::min(kPanelWidth, keys - column);
      gather_keys(call.cache, task, start + column, count);
      multiply_panel({{&query_rows_[first], rows},
                      panel,
                      head_dim_ / 2,
                      count,
                      {},
                      scores + column,
                      kScoreStride,
                      panel});
    }

    for (size_t row = 0; row < rows; ++row) {
      const size_t token = (first + row) / task.heads;
      const size_t visible = std::min(keys, first_position + token + 1 - start);
      // Masking the rest of the lanes' last round spares every loop its tail.
      const std::span<float> own(scores + row * kScoreStride, round_up(visible, kSumLanes));
      const float scale = call.rule.scale;
      const auto first_seen = static_cast<int32_t>(unseen(token));
      const auto end_seen = static_cast<int32_t>(visible);
      const auto padded = static_cast<int32_t>(own.size());
#pragma omp simd
      for (int32_t i = 0; i < padded; ++i) {
        const float score = own[i] * scale;
        own[i] = i >= first_seen && i < end_seen ? score : -math::kInfinity;
      }
      terms_[row] = exponentiate(own);
      make_operands(own, probability_rows_[row]);
      if (own.size() < keys)
        std::fill(probability_rows_[row] + own.size(), probability_rows_[row] + round_up(keys, 2),
                  Operand{0});
    }
    const size_t value_dim = call.cache.shape.value_dim();
    for (size_t dim = 0; dim < value_dim; dim += kPanelWidth) {
      const size_t count = std::min(kPanelWidth, value_dim - dim);
      gather_values(call.cache, task, start, unseen(0), keys, dim, count);
      multiply_panel({{probability_rows_.data(), rows},
                      panel,
                      ceil_div(keys, 2),
                      count,
                      {},
                      outputs + dim,
                      padded_dim_,
                      panel});
    }
    for (size_t row = 0; row < rows; ++row) {
      merge_block(states_[first + row], output_of(call, task, first + row), terms_[row],
                  outputs + row * padded_dim_);
    }
  }

  template <class T>
  static HWY_INLINE std::span<T> head_of(RowsOf<T> tensor, size_t width, const AttentionTask& task,
                                         size_t row) {
    const size_t token = task.segment->first_row + task.first_token + row / task.heads;
    return tensor[token].subspan((task.first_head + row % task.heads) * width, width);
  }
  static HWY_INLINE std::span<float> output_of(const AttentionCall& call, const AttentionTask& task,
                                               size_t row) {
    return head_of(call.y, call.cache.shape.value_dim(), task, row);
  }

  // panel = [head_dim / 2][positions]
  void gather_keys(const KvPages& cache, const AttentionTask& task, size_t start, size_t count) {
    const size_t page_size = cache.shape.page_size;
    for (size_t column = 0; column < count;) {
      const size_t run = std::min(count - column, page_size - (start + column) % page_size);
      const Bf16* source = cache.key(*task.segment, task.kv_head, start + column);
      OperandPair* target = panel_.as<OperandPair>() + column;
      for (size_t dim = 0; dim < head_dim_; dim += 2, target += kPanelWidth) {
        if (run * sizeof(OperandPair) == kCacheLine) {  // a whole page of the usual size, without a call
          std::memcpy(target, source + dim * page_size, kCacheLine);
        } else {
          std::memcpy(target, source + dim * page_size, run * sizeof(OperandPair));
        }
      }
      column += run;
    }
  }

  // panel = [positions / 2][dims], with zeros for the first `unseen` positions
  void gather_values(const KvPages& cache, const AttentionTask& task, size_t start, size_t unseen,
                     size_t count, size_t first_dim, size_t dims) {
    Bf16 copies[2][kPanelWidth];
    const auto value = [&](size_t i) -> const Bf16* {
      static constexpr Bf16 kAbsent[kPanelWidth] = {};
      if (i < unseen || i >= count) return kAbsent;
      const Bf16* stored = cache.value(*task.segment, task.kv_head, start + i) + cache.value_index(first_dim);
      if (cache.shape.latent == 0) return stored;
      for (size_t dim = 0; dim < dims; dim += 2)
        std::memcpy(&copies[i % 2][dim], stored + dim * cache.shape.page_size, sizeof(OperandPair));
      return copies[i % 2];
    };
    auto* target = panel_.as<OperandPair>();
    for (size_t i = 0; i < count; i += 2, target += kPanelWidth) {
      const Bf16* even = value(i);
      const Bf16* odd = value(i + 1);
#pragma omp simd
      for (size_t dim = 0; dim < dims; ++dim) target[dim] = even[dim] | OperandPair{odd[dim]} << 16;
    }
  }

  size_t head_dim_ = 0;
  size_t padded_dim_ = 0;
  Buffer queries_;        // [kMaxQueries][padded_dim_]
  Buffer scores_;         // [kMaxQueries][kScoreStride]
  Buffer probabilities_;  // [kMaxQueries][kScoreStride]
  Buffer outputs_;        // [kMaxQueries][padded_dim_]
  Buffer panel_;
  std::array<Operand*, kMaxQueries> query_rows_{};
  std::array<Operand*, kMaxQueries> probability_rows_{};
  std::array<SoftmaxTerms, kMaxQueries> terms_;  // of the current block
  std::array<SoftmaxTerms, kMaxQueries> states_;
};

}  // namespace cobatch::COBATCH_TARGET
COBATCH_END_TARGET
