#include "engine/kernels/reference/reference_ops.h"

#include <vector>

#include "engine/kernels/host/rowwise_ops.h"

namespace cobatch {
namespace {

std::vector<float> operands(std::span<const float> values) {
  std::vector<float> rounded(values.size());
  for (size_t i = 0; i < values.size(); ++i) rounded[i] = widen(to_operand(values[i]));
  return rounded;
}

float dot(std::span<const float> a, std::span<const float> b, SumOrder order) {
  float total = 0.0F;
  for (size_t start = 0; start < a.size(); start += order.block) {
    const size_t end = std::min(a.size(), start + order.block);
    float chain = 0.0F;
    float other_chain = 0.0F;
    for (size_t even = start; even < end; even += 2) {
      if (even + 1 < end) chain = std::fma(a[even + 1], b[even + 1], chain);
      chain = std::fma(a[even], b[even], chain);
      if (order.chains == 2) std::swap(chain, other_chain);
    }
    total += chain + other_chain;
  }
  return total;
}

struct Plain {
  template <class Body>
  static void call(const Body& body, size_t row) {
    body(row);
  }
};

class ReferenceOps final : public RowwiseOps<Plain> {
 public:
  using RowwiseOps::RowwiseOps;

  void matmul(ConstRows x, const Matrix& weights, std::span<const float> bias, Rows y) override {
    std::vector<std::vector<float>> rows;
    rows.reserve(x.count);
    for (size_t row = 0; row < x.count; ++row) rows.push_back(operands(x[row]));
    multiply(rows, PanelMatrix::of(weights), 0, bias, y);
  }

  void expert_matmul(ConstRows x, ExpertInput input, const Dispatch& dispatch, const Matrix& weights,
                     std::span<const float> bias, Rows y) override {
    for (size_t expert = 0; expert < weights.shape().stack; ++expert) {
      std::vector<std::vector<float>> rows;
      for (size_t slot = dispatch.expert_start[expert]; slot < dispatch.expert_start[expert + 1]; ++slot) {
        rows.push_back(operands(x[input == ExpertInput::kTokens ? dispatch.source[slot] : slot]));
      }
      multiply(rows, PanelMatrix::of(weights), expert, bias,
               y.rows(dispatch.expert_start[expert], rows.size()));
    }
  }

  void attention(ConstRows queries, std::span<const Segment> segments, const KvPages& cache,
                 const AttentionRule& rule, Rows y) override {
    clear_padding(segments, y);
    const size_t head_dim = cache.shape.head_dim;
    const size_t value_dim = cache.shape.value_dim();
    const size_t heads = queries.width / head_dim;
    const size_t block = key_block(mode(), queries.count);
    for (const Segment& segment : segments) {
      team().run(segment.rows * heads, [&](size_t item, size_t) {
        const size_t row = segment.first_row + item / heads;
        const size_t head = item % heads;
        const size_t position = segment.cached + item / heads;
        const Keys keys{cache, segment, head / (heads / cache.shape.heads), rule.sight.first_key(position),
                        position + 1};
        attend(queries[row].subspan(head * head_dim, head_dim), keys, block, rule.scale,
               initial_terms(rule.sinks, head), y[row].subspan(head * value_dim, value_dim));
      });
    }
  }

 private:
  // The keys and values that one query may see.
  struct Keys {
    const KvPages& cache;
    const Segment& segment;
    size_t head;
    size_t first;
    size_t end;
  };

  void multiply(const std::vector<std::vector<float>>& rows, const PanelMatrix& weights, size_t index,
                std::span<const float> bias, Rows y) {
    if (rows.empty()) return;
    const size_t inputs = weights.shape().inputs;
    const SumOrder order = product_order(mode(), rows.size(), inputs);
    team().run(y.width, rows.size() * y.width * inputs, [&](size_t output, size_t) {
      std::vector<float> column(inputs);
      weights.unpack_row(index, output, column);
      for (size_t row = 0; row < rows.size(); ++row) {
        y[row][output] = dot(rows[row], column, order);
        if (!bias.empty()) y[row][output] += bias[index * y.width + output];
      }
    });
  }

  // In a block that is seen in part, a key that is not seen has a score of minus infinity and a value of 0.
  static void attend(std::span<const float> query, const Keys& keys, size_t block, float scale,
                     SoftmaxTerms state, std::span<float> out) {
    const std::vector<float> q = operands(query);
    std::vector<float> key(q.size());
    std::vector<float> block_out(out.size());
    std::ranges::fill(out, 0.0F);
    for (size_t start = keys.first / block * block; start < keys.end; start += block) {
      const size_t unseen = std::max(start, keys.first) - start;
      std::vector<float> scores(std::min(block, keys.end - start), -math::kInfinity);
      for (size_t i = unseen; i < scores.size(); ++i) {
        const Bf16* stored = keys.cache.key(keys.segment, keys.head, start + i);
        for (size_t dim = 0; dim < q.size(); ++dim) key[dim] = widen(stored[keys.cache.key_index(dim)]);
        scores[i] = dot(q, key, {}) * scale;
      }
      const SoftmaxTerms terms = exponentiate(scores);
      const std::vector<float> p = operands(scores);
      std::vector<float> column(p.size());
      for (size_t dim = 0; dim < out.size(); ++dim) {
        for (size_t i = unseen; i < p.size(); ++i)
          column[i] =
              widen(keys.cache.value(keys.segment, keys.head, start + i)[keys.cache.value_index(dim)]);
        block_out[dim] = dot(p, column, {});
      }
      merge_block(state, out, terms, block_out.data());
    }
    divide(out, state.sum);
  }
};

}  // namespace

std::unique_ptr<Ops> make_reference_ops(KernelMode mode, Team team) {
  return std::make_unique<ReferenceOps>(mode, team);
}

}  // namespace cobatch
