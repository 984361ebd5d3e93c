#include <cmath>
#include <numeric>

#include "engine/kernels/cpu/isa.h"
#include "tests/support/catch.h"
#include "tests/support/draws.h"

namespace cobatch {
namespace {

// The last `queries` tokens of a sequence of `length`.
struct Attention {
  static constexpr float kScale = 0.9F;

  size_t length, queries, heads, kv_heads, head_dim;
  std::vector<float> q, k, v;
  size_t latent = 0;
  Sight sight;
  std::vector<float> sinks;

  explicit Attention(Draws& draws)
      : length(draws.one_of<size_t>({1, 2, 17, 64, 65, 255, 256, 257, 530})),
        queries(std::min(length, draws.one_of<size_t>({1, 3, 20}))),
        heads(draws.one_of<size_t>({2, 6})),
        kv_heads(draws.between(1, 2)),
        head_dim(draws.one_of<size_t>({2, 16, 22, 66})) {
    if (length < 20 && draws.coin()) (draws.coin() ? heads : head_dim) = 260;
    q = draws.values(queries * heads * head_dim);
    k = draws.values(length * kv_heads * head_dim);
    v = draws.values(k.size());
  }

  void add_features(Draws& draws) {
    (draws.coin() ? sight.window : sight.chunk) = draws.one_of<size_t>({0, 1, 2, 9, 64, 255, 300});
    if (draws.coin()) sinks = draws.values(heads);
    if (draws.coin()) return;
    latent = round_up(head_dim / 2, 2);
    v = k;
  }

  size_t value_dim() const { return latent > 0 ? latent : head_dim; }

  // In steps of `chunk` rows, on scattered pages that start full of NaN.
  std::vector<float> run(Ops& ops, size_t page_size, size_t chunk) const {
    const KvShape shape{kv_heads, head_dim, page_size, latent};
    std::vector<uint32_t> pages(ceil_div(length, page_size));
    std::iota(pages.rbegin(), pages.rend(), 0U);
    std::vector<Bf16> storage(pages.size() * shape.page_values(), 0x7fc0);
    const KvPages cache{shape, storage.data()};
    const auto store = [&](const Segment& segment) {
      const auto part = [&](const std::vector<float>& all) {
        return ConstRows{all.data(), length, shape.width()}.rows(segment.cached, segment.rows);
      };
      ops.store_kv(part(k), part(v), {&segment, 1}, cache);
    };
    store({0, 0, length - queries, 0, pages});
    std::vector<float> y(queries * heads * value_dim());
    for (size_t first = 0; first < queries; first += chunk) {
      const Segment segment{0, 0, std::min(chunk, queries - first), length - queries + first, pages};
      store(segment);
      ops.attention(ConstRows{q.data(), queries, heads * head_dim}.rows(first, segment.rows), {&segment, 1},
                    cache, {kScale, sight, sinks},
                    Rows{y.data(), queries, heads * value_dim()}.rows(first, segment.rows));
    }
    return y;
  }

  std::vector<double> exact(size_t query, size_t head) const {
    const auto operand = [](float value) { return double{widen(to_operand(value))}; };
    std::vector<double> out(value_dim());
    double total = sinks.empty() ? 0 : std::exp(sinks[head]);
    const size_t own = length - queries + query;
    for (size_t key = 0; key <= own; ++key) {
      if ((sight.window > 0 && own - key >= sight.window) ||
          (sight.chunk > 0 && key / sight.chunk != own / sight.chunk))
        continue;
      const size_t entry = (key * kv_heads + head / (heads / kv_heads)) * head_dim;
      double score = 0;
      for (size_t dim = 0; dim < head_dim; ++dim)
        score += operand(q[(query * heads + head) * head_dim + dim]) * operand(k[entry + dim]);
      const double weight = std::exp(score * kScale);
      total += weight;
      for (size_t dim = 0; dim < out.size(); ++dim) out[dim] += weight * operand(v[entry + dim]);
    }
    for (double& value : out) value /= total;
    return out;
  }
};

TEST_CASE("attention gives the scalar kernel's bits for any pages and chunks, and is accurate") {
  const uint64_t seed = GENERATE(range(0, 80));
  CAPTURE(seed);
  Draws draws(seed);
  Attention attention(draws);
  if (seed >= 40) attention.add_features(draws);
  const KernelMode mode = seed % 3 == 0 ? KernelMode::kAdaptive : KernelMode::kInvariant;
  const std::vector<float> expected =
      attention.run(*make_cpu_ops(Isa::kScalar, mode, Team(1)), 16, attention.queries);
  for (const Isa isa : available_isas()) {
    CAPTURE(name_of(isa));
    const auto ops = make_cpu_ops(isa, mode, Team(draws.between(1, 8), true));
    const size_t chunk = mode == KernelMode::kAdaptive ? attention.queries : draws.one_of<size_t>({1, 7, 20});
    CHECK(bits(attention.run(*ops, draws.one_of<size_t>({1, 5, 16, 300}), chunk)) == bits(expected));
  }
  const size_t query = draws.between(0, attention.queries - 1);
  const size_t head = draws.between(0, attention.heads - 1);
  const std::vector<double> exact = attention.exact(query, head);
  for (size_t dim = 0; dim < exact.size(); ++dim) {
    // The values are below 1, and rounding a probability to bf16 moves it by at most 2^-8 of itself.
    CHECK(std::abs(expected[(query * attention.heads + head) * exact.size() + dim] - exact[dim]) < 0x1p-8);
  }
}

TEST_CASE("a later token's NaN does not reach earlier ones") {
  const uint64_t seed = GENERATE(range(0, 12));
  const Isa isa = GENERATE(from_range(available_isas()));
  Draws draws(seed);
  Attention attention(draws);
  const auto ops = make_cpu_ops(isa, KernelMode::kInvariant, Team(1));
  std::vector<float> clean = attention.run(*ops, 16, attention.queries);
  attention.v.back() = attention.k.back() = std::nanf("");
  std::vector<float> poisoned = attention.run(*ops, 16, attention.queries);
  CHECK(std::isnan(poisoned.back()));
  clean.resize((attention.queries - 1) * attention.heads * attention.head_dim);
  poisoned.resize(clean.size());
  CHECK(bits(poisoned) == bits(clean));
}

TEST_CASE("a NaN that has left the window reaches no token") {
  const Isa isa = GENERATE(from_range(available_isas()));
  Draws draws(1);
  Attention attention(draws);
  while (attention.queries < 20) attention = Attention(draws);
  attention.sight.window = 5;
  const auto ops = make_cpu_ops(isa, KernelMode::kInvariant, Team(1));
  const std::vector<float> clean = attention.run(*ops, 16, 20);
  const size_t entry = (attention.length - 20) * attention.kv_heads * attention.head_dim;
  attention.v[entry] = attention.k[entry] = std::nanf("");
  const std::vector<float> poisoned = attention.run(*ops, 16, 20);
  const size_t row = attention.heads * attention.head_dim;
  CHECK(std::isnan(poisoned[4 * row]));
  CHECK(bits(std::span(poisoned).subspan(5 * row)) == bits(std::span(clean).subspan(5 * row)));
}

}  // namespace
}  // namespace cobatch
