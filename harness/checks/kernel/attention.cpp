// A sequence's odd positions all have the same key, so they get the same probability. In half of the
// dimensions, only they have values, and those cancel within the first 8, 16, ... or 2048 positions.
#include <algorithm>
#include <cmath>

#include "harness/checks/kernel/problem.h"

namespace cobatch::kernel {
namespace {

class Attention final : public Problem {
 public:
  Attention(Call call, const Shape& shape)
      : Problem(std::move(call), {.cost = 512 * shape[0] * shape[2],
                                  .terms = shape[2] + shape[3],
                                  .witnesses = 4,
                                  .has_products = true,
                                  .keys = shape[3]}),
        heads_(shape[0]),
        kv_heads_(shape[1]),
        head_dim_(shape[2]),
        longest_(shape[3]) {}

  void lay_out(std::vector<Member>& members, Stage& stage) override {
    auto* query_starts = stage.place(3, members.size() + 1).as<uint32_t>();
    auto* key_starts = stage.place(4, members.size() + 1).as<uint32_t>();
    query_starts[0] = key_starts[0] = 0;
    for (size_t i = 0; i < members.size(); ++i) {
      Member& member = members[i];
      if (member.keys == 0)
        member.keys = member.id % kSweepStride == 0 ? longest_ : std::min(longest_, 1 + member.id * 7 % 19);
      query_starts[i + 1] = query_starts[i] + member.queries;
      key_starts[i + 1] = key_starts[i] + member.keys;
    }
    const Tensor& q = stage.place(0, query_starts[members.size()]);
    const Tensor& k = stage.place(1, key_starts[members.size()]);
    const Tensor& v = stage.place(2, key_starts[members.size()]);
    for (size_t i = 0; i < members.size(); ++i) {
      const auto [id, content, route, keys, queries] = members[i];
      copy_rows(0, 31 * id + keys - queries, queries, content, q, query_starts[i]);
      copy_rows(1, id * longest_, keys, content, k, key_starts[i]);
      copy_rows(2, id * longest_, keys, content, v, key_starts[i]);
    }
  }

  std::vector<Exact> expect(const Call& call, size_t row) const override {
    const std::vector<Tensor>& t = call.tensors;
    const auto* ends = t[3].as<uint32_t>() + 1;
    const size_t sequence = std::upper_bound(ends, ends + t[3].dims[0] - 1, row) - ends;
    const size_t first = t[4].as<uint32_t>()[sequence];
    const size_t end = t[4].as<uint32_t>()[sequence + 1] - (ends[sequence] - 1 - row);
    std::vector<Exact> y(heads_ * head_dim_);
    for (size_t head = 0; head < heads_; ++head) {
      const std::vector<float> q = t[0].read((row * heads_ + head) * head_dim_, head_dim_);
      const std::span<Exact> out = std::span(y).subspan(head * head_dim_, head_dim_);
      double total = 0;
      for (size_t key = first; key < end; ++key) {
        const size_t place = (key * kv_heads_ + head / (heads_ / kv_heads_)) * head_dim_;
        const Exact score = exact_dot(q, t[1].read(place, head_dim_));
        const double weight = std::exp(score.value * call.scalar);
        const std::vector<float> value = t[2].read(place, head_dim_);
        total += weight;
        for (size_t i = 0; i < head_dim_; ++i) {
          out[i].value += weight * value[i];
          // Equal keys have equal errors, so these add up in full.
          out[i].spread += weight * std::abs(value[i]) * (1 + score.spread * call.scalar) / 2;
        }
      }
      for (Exact& output : out) output = {output.value / total, output.spread / total};
    }
    return y;
  }

 private:
  static constexpr size_t kDistinctSequences = 5;

  size_t period(size_t tensor) const override {
    return tensor == 0 ? kDistinctRows : kDistinctSequences * longest_;
  }

  void draw_row(size_t tensor, size_t id, Random random, std::span<float> values) const override {
    const size_t position = id % longest_;
    const Random sequence = Random(tensor).fork("sequence").fork(id / longest_);
    if (tensor < 2) {
      draw_wide(tensor == 1 && position % 2 == 1 ? sequence : random, -3, 0, values);
      return;
    }
    draw_wide(random, -3, 4, values);
    for (size_t i = 0; i < values.size(); i += 2) {
      const size_t span = std::min(size_t{8} << (i / 2 % 9), longest_ / 2 * 2);
      values[i] = 0;
      if (position % 2 == 0 || position >= span) continue;
      draw_wide(sequence.fork(i).fork(std::min(position, span - position)), -3, 6, values.subspan(i, 1));
      if (2 * position > span) values[i] = -values[i];
    }
  }

  size_t heads_;
  size_t kv_heads_;
  size_t head_dim_;
  size_t longest_;
};

}  // namespace

std::unique_ptr<Problem> make_attention(Dtype dtype, const Shape& shape) {
  const Shape queries{0, shape[0], shape[2]};
  const Shape keys{0, shape[1], shape[2]};
  return std::make_unique<Attention>(Call{Op::kAttention,
                                          dtype,
                                          {{"q", Role::kInput, dtype, queries},
                                           {"k", Role::kInput, dtype, keys},
                                           {"v", Role::kInput, dtype, keys},
                                           {"query_starts", Role::kInput, Dtype::kI32, {0}},
                                           {"key_starts", Role::kInput, Dtype::kI32, {0}},
                                           {"y", Role::kOutput, dtype, queries}},
                                          1 / std::sqrt(static_cast<float>(shape[2]))},
                                     shape);
}

}  // namespace cobatch::kernel
