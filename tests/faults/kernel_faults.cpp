#include <atomic>
#include <cmath>
#include <map>

#include "engine/numerics/random.h"
#include "engine/numerics/reduce.h"
#include "tests/faults/faults.h"

namespace cobatch {
namespace {

// Real split-K: `multiply` sees one piece of the summed axis at a time, and the results are added.
void in_pieces(ConstRows x, size_t pieces, Rows y, FunctionRef<void(ConstRows, Rows)> multiply) {
  std::vector<float> part(y.count * y.width);
  for (size_t piece = 0; piece < pieces; ++piece) {
    std::vector<float> masked(x.count * x.width);
    for (size_t i = 0; i < masked.size(); ++i)
      masked[i] = i % x.width * pieces / x.width == piece ? x[i / x.width][i % x.width] : 0;
    multiply({masked.data(), x.count, x.width}, {part.data(), y.count, y.width});
    for (size_t i = 0; i < part.size(); ++i)
      y[i / y.width][i % y.width] = part[i] + (piece == 0 ? 0 : y[i / y.width][i % y.width]);
  }
}

// From row `first` on, a product is cut into `pieces`.
struct SplitProducts final : FaultyOps {
  using FaultyOps::FaultyOps;
  struct Split {
    size_t pieces;
    size_t first = 0;
  };
  void matmul(ConstRows x, const Matrix& weights, std::span<const float> bias, Rows y) override {
    FaultyOps::matmul(x, weights, bias, y);
    const auto [pieces, first] = split(x.count, threshold);
    if (pieces < 2) return;
    in_pieces(x.rows(first, x.count - first), pieces, y.rows(first, x.count - first),
              [&](ConstRows in, Rows out) { FaultyOps::matmul(in, weights, {}, out); });
  }
  std::function<Split(size_t rows, size_t threshold)> split;
};

auto split_products(const decltype(SplitProducts::split)& split) {
  return ops_fault<SplitProducts>([=](SplitProducts& ops) { ops.split = split; });
}

struct EightLaneNorm final : FaultyOps {
  using FaultyOps::FaultyOps;
  void rms_norm(ConstRows x, std::span<const float> weight, float epsilon, Rows y) override {
    if (x.count < threshold) {
      FaultyOps::rms_norm(x, weight, epsilon, y);
      return;
    }
    for (size_t start = 0; start < x.count * x.width; start += weight.size()) {
      const float* in = &x[start / x.width][start % x.width];
      float lanes[8] = {};
      for (size_t i = 0; i < weight.size(); ++i) lanes[i % 8] = std::fma(in[i], in[i], lanes[i % 8]);
      const float scale = 1 / std::sqrt(row_sum(lanes) / static_cast<float>(weight.size()) + epsilon);
      for (size_t i = 0; i < weight.size(); ++i)
        y[start / x.width][start % x.width + i] = in[i] * scale * weight[i];
    }
  }
};

struct BusyExpertKernel final : FaultyOps {
  using FaultyOps::FaultyOps;
  void expert_matmul(ConstRows x, ExpertInput input, const Dispatch& dispatch, const Matrix& weights,
                     std::span<const float> bias, Rows y) override {
    FaultyOps::expert_matmul(x, input, dispatch, weights, bias, y);
    std::vector<float> other;
    for (size_t expert = 0; expert + 1 < dispatch.expert_start.size(); ++expert) {
      const size_t first = dispatch.expert_start[expert];
      const size_t rows = dispatch.expert_start[expert + 1] - first;
      if (rows < threshold) continue;
      if (other.empty()) {
        other.resize(y.count * y.width);
        in_pieces(x, 2, {other.data(), y.count, y.width}, [&](ConstRows in, Rows out) {
          FaultyOps::expert_matmul(in, input, dispatch, weights, bias, out);
        });
      }
      std::copy_n(&other[first * y.width], rows * y.width, y[first].data());
    }
  }
};

float chain(std::span<const float> a, FunctionRef<Bf16(size_t)> b) {
  float sum = 0;
  for (size_t even = 0; even < a.size(); even += 2) {
    if (even + 1 < a.size()) sum = std::fma(widen(to_operand(a[even + 1])), widen(b(even + 1)), sum);
    sum = std::fma(widen(to_operand(a[even])), widen(b(even)), sum);
  }
  return sum;
}

// The stock arithmetic, with blocks of keys that start at `origin` and every `block` keys before and after
// it.
struct RetiledAttention final : FaultyOps {
  using FaultyOps::FaultyOps;
  struct Tiling {
    size_t block = kKeyBlock;
    size_t origin = 0;
  };
  struct Query {
    std::span<const Segment> segments;
    const Segment& segment;
    const Sequence& sequence;
    size_t keys;
    size_t hit;  // the cached keys that it had when it was first seen
    size_t threads;
    size_t threshold;
  };

  void attention(ConstRows queries, std::span<const Segment> segments, const KvPages& cache,
                 const AttentionRule& rule, Rows y) override {
    FaultyOps::attention(queries, segments, cache, rule, y);
    for (const Segment& segment : segments) {
      const size_t hit = hits.try_emplace(segment.request, segment.cached).first->second;
      for (size_t row = 0; row < segment.rows; ++row) {
        const size_t keys = segment.cached + row + 1;
        const Tiling tiling = tile({segments, segment, facts->running[&segment - segments.data()], keys, hit,
                                    threads_used(), threshold});
        const bool usual = tiling.origin % tiling.block == 0 &&
                           (tiling.block == kKeyBlock || keys <= std::min(tiling.block, kKeyBlock));
        for (size_t head = 0; !usual && head < y.width / cache.shape.head_dim; ++head) {
          const auto own = [&](auto rows) {
            return rows[segment.first_row + row].subspan(head * cache.shape.head_dim, cache.shape.head_dim);
          };
          attend(own(queries), cache, segment, head / (y.width / cache.shape.width()), keys, tiling,
                 rule.scale, own(y));
        }
      }
    }
  }

  static void attend(std::span<const float> query, const KvPages& cache, const Segment& segment, size_t head,
                     size_t keys, Tiling tiling, float scale, std::span<float> out) {
    std::ranges::fill(out, 0.0F);
    SoftmaxTerms state;
    std::vector<float> partial(out.size());
    for (size_t start = 0, end = 0; start < keys; start = end) {
      end = std::min(keys, start == 0 && tiling.origin % tiling.block > 0 ? tiling.origin % tiling.block
                                                                          : start + tiling.block);
      std::vector<float> scores(end - start);
      std::vector<const Bf16*> values(scores.size());
      for (size_t i = 0; i < scores.size(); ++i) {
        const Bf16* key = cache.key(segment, head, start + i);
        scores[i] = chain(query, [&](size_t dim) { return key[cache.key_index(dim)]; }) * scale;
        values[i] = cache.value(segment, head, start + i);
      }
      const SoftmaxTerms terms = exponentiate(scores);
      for (size_t dim = 0; dim < out.size(); ++dim)
        partial[dim] = chain(scores, [&](size_t i) { return values[i][dim]; });
      merge_block(state, out, terms, partial.data());
    }
    cobatch::divide(out, state.sum);
  }

  std::function<Tiling(const Query&)> tile;
  std::map<size_t, size_t> hits;
};

using Query = const RetiledAttention::Query&;
using Tiling = RetiledAttention::Tiling;

auto retiled(const decltype(RetiledAttention::tile)& tile) {
  return ops_fault<RetiledAttention>([=](RetiledAttention& ops) { ops.tile = tile; });
}

Tiling splits_if(bool condition, Query query, size_t splits) {
  return condition ? Tiling{ceil_div(query.keys, splits)} : Tiling{};
}

// Adds each token's experts in an order of its own.
struct ReorderedCombine final : FaultyOps {
  using FaultyOps::FaultyOps;
  void combine(ConstRows slots, const Dispatch& dispatch, ConstRows shared, ConstRows gate, Rows y) override {
    Dispatch other = dispatch;
    for (size_t token = 0; token < y.count; ++token)
      reorder(std::span(other.uses).subspan(other.token_start[token], dispatch.uses_of(token).size()));
    FaultyOps::combine(slots, other, shared, gate, y);
  }
  std::function<void(std::span<Dispatch::Use>)> reorder;
};

// An all-reduce whose ring starts at the rank that owns the row.
struct RingCombine final : FaultyOps {
  using FaultyOps::FaultyOps;
  void combine(ConstRows slots, const Dispatch& dispatch, ConstRows shared, ConstRows gate, Rows y) override {
    Dispatch other = dispatch;
    for (size_t token = 0; token < y.count && layout.ranks >= threshold; ++token) {
      const std::span uses =
          std::span(other.uses).subspan(other.token_start[token], dispatch.uses_of(token).size());
      const size_t owner = token % layout.ranks;
      const auto first = std::ranges::find_if(uses, [&](Dispatch::Use use) {
        return use.expert * layout.ranks / (dispatch.expert_start.size() - 1) >= owner;
      });
      std::ranges::rotate(uses, first);
    }
    FaultyOps::combine(slots, other, shared, gate, y);
  }
};

struct PiecePerRank final : FaultyOps {
  using FaultyOps::FaultyOps;
  void matmul(ConstRows x, const Matrix& weights, std::span<const float> bias, Rows y) override {
    in_pieces(x, layout.tensor_ranks >= threshold ? layout.tensor_ranks : 1, y,
              [&](ConstRows in, Rows out) { FaultyOps::matmul(in, weights, bias, out); });
  }
};

// Rounds the input of expert products to 8 bits, with one scale for the batch or, if `threshold` is above 1,
// for each tile of that many rows of a buffer that is never cleared.
struct SharedScale final : FaultyOps {
  using FaultyOps::FaultyOps;
  void expert_matmul(ConstRows x, ExpertInput input, const Dispatch& dispatch, const Matrix& weights,
                     std::span<const float> bias, Rows y) override {
    if (input == ExpertInput::kSlots) {
      FaultyOps::expert_matmul(x, input, dispatch, weights, bias, y);
      return;
    }
    const size_t padded = round_up(x.count, threshold);
    peaks.resize(std::max(peaks.size(), padded));
    for (size_t row = 0; row < x.count; ++row)
      peaks[row] = std::abs(std::ranges::max(x[row], {}, [](float value) { return std::abs(value); }));
    std::vector<float> rounded(x.count * x.width);
    const float batch_peak = row_max(std::span(peaks).first(x.count));
    const float stale_peak = row_max(std::span(peaks).first(padded).subspan(x.count));
    for (size_t i = 0; i < rounded.size(); ++i) {
      const size_t row = i / x.width;
      const float unit =
          (threshold == 1 ? batch_peak : std::max(peaks[row], row + threshold >= padded ? stale_peak : 0)) /
          127;
      rounded[i] = std::nearbyint(x[row][i % x.width] / unit) * unit;
    }
    FaultyOps::expert_matmul({rounded.data(), x.count, x.width}, input, dispatch, weights, bias, y);
  }
  std::vector<float> peaks;
};

struct MaskByMultiplying final : FaultyOps {
  using FaultyOps::FaultyOps;
  void attention(ConstRows queries, std::span<const Segment> segments, const KvPages& cache,
                 const AttentionRule& rule, Rows y) override {
    FaultyOps::attention(queries, segments, cache, rule, y);
    for (const Segment& segment : segments) {
      const size_t end = segment.cached + segment.rows;
      if (end % cache.shape.page_size != 0)
        y[segment.first_row + segment.rows - 1][0] += 0 * widen(*cache.value(segment, 0, end));
    }
  }
};

// Lets `change` alter the segments that attention is told of.
struct MisreadSegments final : FaultyOps {
  using FaultyOps::FaultyOps;
  void attention(ConstRows queries, std::span<const Segment> segments, const KvPages& cache,
                 const AttentionRule& rule, Rows y) override {
    std::vector<Segment> misread(segments.begin(), segments.end());
    change(misread, cache.shape.page_size);
    FaultyOps::attention(queries, misread, cache, rule, y);
  }
  std::function<void(std::span<Segment>, size_t page_size)> change;
};

void see_one_key_too_many(std::span<Segment> segments, size_t page_size) {
  const auto length = [](const Segment& segment) { return segment.cached + segment.rows; };
  const size_t longest = length(std::ranges::max(segments, {}, length));
  for (Segment& segment : segments)
    segment.cached +=
        segment.rows == 1 && length(segment) < longest && length(segment) % page_size != 0 ? 1 : 0;
}

void read_the_first_prefill(std::span<Segment> segments, size_t) {
  for (Segment& segment : segments) {
    if (segment.rows > 1 && segments[0].rows > 1 && segment.pages.size() <= segments[0].pages.size())
      segment.pages = segments[0].pages;
  }
}

struct RowByRow final : FaultyOps {
  using FaultyOps::FaultyOps;
  void matmul(ConstRows x, const Matrix& weights, std::span<const float> bias, Rows y) override {
    for (size_t first = 0; first < x.count; first += threshold) {
      const size_t rows = std::min(threshold, x.count - first);
      FaultyOps::matmul(x.rows(first, rows), weights, bias, y.rows(first, rows));
    }
  }
};

}  // namespace

std::vector<Fault> kernel_faults() {
  using Split = SplitProducts::Split;
  const std::vector<std::string> products{"qkv", "attention_out", "router", "logits"};
  const auto longest = [](Query query) { return std::ranges::max(query.segments, {}, &Segment::rows).rows; };
  const auto shuffle = [](std::span<Dispatch::Use> uses) {
    static std::atomic<uint64_t> calls = 0;
    for (size_t i = 1; i < uses.size(); ++i) std::swap(uses[i], uses[Random(++calls).below(0, i + 1)]);
  };
  return {
      {"A1",
       "norm with 8 partial sums from T rows",
       2,
       1024,
       {"attention_norm", "qk_norm", "ffn_norm", "final_norm"},
       ops_fault<EightLaneNorm>()},
      {"A2", "another product up to T rows", 1, 8, products,
       split_products([](size_t rows, size_t t) { return Split{rows <= t ? 2U : 1U}; })},
      {"A3", "T work units spread over K", 2, 16, products,
       split_products([](size_t rows, size_t t) { return Split{t / ceil_div(rows, 64)}; })},
      {"A4", "rows left over from tiles of T", 2, 16, products,
       split_products([](size_t rows, size_t t) { return Split{2, rows - rows % t}; })},
      {"A5", "another kernel at one size in T", 8, 256, products,
       split_products([](size_t rows, size_t t) { return Split{Random(t).below(rows, t) == 0 ? 2U : 1U}; })},
      {"A6", "fewer KV splits in company, from T keys", 16, 1024, {"attention"}, retiled([](Query q) {
         return splits_if(q.sequence.decoding() && q.keys >= q.threshold, q, ceil_div(4, q.segments.size()));
       })},
      {"A7", "another tile beside a query of T rows", 2, 1024, {"attention"}, retiled([=](Query q) {
         return q.sequence.decoding() && longest(q) >= q.threshold ? Tiling{64} : Tiling{};
       })},
      {"A8",
       "another kernel from T rows per expert",
       2,
       1024,
       {"expert_up", "expert_down"},
       ops_fault<BusyExpertKernel>()},
      {"B1", "KV tiles counted from the chunk's start", 1, 1, {"attention"}, retiled([](Query q) {
         return Tiling{kKeyBlock, q.sequence.generated() == 0 && q.hit == 0 ? q.segment.cached : 0};
       })},
      {"B2", "cached and new keys summed apart", 1, 1, {"attention"}, retiled([](Query q) {
         return Tiling{kKeyBlock, q.hit};
       })},
      {"B3", "decode unlike prefill beyond T keys", 16, 1024, {"attention"}, retiled([](Query q) {
         return splits_if(q.segment.rows == 1 && q.keys > q.threshold, q, 2);
       })},
      {"B4", "T drafts verified by another kernel", 2, 16, {"attention"}, retiled([](Query q) {
         return splits_if(q.sequence.decoding() && q.sequence.drafts.size() >= q.threshold, q, 2);
       })},
      {"C1", "keys split per thread, from T keys", 16, 1024, {"attention"}, retiled([](Query q) {
         return splits_if(q.threads > 1 && q.sequence.decoding() && q.keys >= q.threshold, q, q.threads);
       })},
      {"C2", "a piece of the sum per rank, from T ranks", 2, 8, products, ops_fault<PiecePerRank>()},
      {"C3", "a sum from the row's own rank, from T ranks", 3, 8, {"combine"}, ops_fault<RingCombine>()},
      {"C4",
       "experts added in order of arrival",
       1,
       1,
       {"combine"},
       ops_fault<ReorderedCombine>([=](ReorderedCombine& ops) { ops.reorder = shuffle; })},
      {"E1", "one quantisation scale per batch", 1, 1, {"expert_up"}, ops_fault<SharedScale>()},
      {"E2", "old rows in a scale tile of T", 4, 128, {"expert_up"}, ops_fault<SharedScale>()},
      {"E3", "a mask by multiplying", 1, 1, {"attention"}, ops_fault<MaskByMultiplying>()},
      {"E4",
       "a mask that is off by one",
       1,
       1,
       {"attention"},
       ops_fault<MisreadSegments>([](MisreadSegments& ops) { ops.change = see_one_key_too_many; })},
      {"E5",
       "a second prefill reads the first's pages",
       1,
       1,
       {"attention"},
       ops_fault<MisreadSegments>([](MisreadSegments& ops) { ops.change = read_the_first_prefill; })},
  };
}

std::vector<Fault> harmless_controls() {
  return {
      {"H1",
       "experts always added in reverse",
       1,
       1,
       {},
       ops_fault<ReorderedCombine>([](ReorderedCombine& ops) { ops.reorder = std::ranges::reverse; })},
      {"H2", "products tiled by T rows", 1, 64, {}, ops_fault<RowByRow>()},
  };
}

}  // namespace cobatch
