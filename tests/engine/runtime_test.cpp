#include <cmath>
#include <map>
#include <numeric>

#include "engine/kernels/cpu/isa.h"
#include "engine/model/source.h"
#include "engine/numerics/reduce.h"
#include "engine/runtime/engine.h"
#include "tests/support/catch.h"
#include "tests/support/draws.h"

namespace cobatch {
namespace {

TEST_CASE("decodes come first, and prompts share what is left of the step") {
  const std::vector<Request> requests{
      {std::vector<Token>(6), 2}, {{1}, 3}, {std::vector<Token>(4), 2}, {{1}, 1, {}, {5}}};
  std::vector<Sequence> sequences;
  sequences.reserve(requests.size());
  for (const Request& request : requests) sequences.push_back({&request, request.prompt, 0, {}});
  sequences[1].tokens.push_back(7);
  sequences[1].computed = 1;
  CHECK(Scheduler(9).plan(sequences, 4) == std::vector<Chunk>{{0, 6}, {1, 1}, {2, 2}});
  CHECK(Scheduler(1).plan(sequences, 4) == std::vector<Chunk>{{1, 1}});
  CHECK(Scheduler(99).plan(sequences, 5) == std::vector<Chunk>{{0, 6}, {1, 1}, {2, 4}, {3, 1}});
}

std::vector<double> frequencies(const std::vector<float>& logits, Sampling sampling) {
  constexpr int kDraws = 8000;
  std::vector<double> shares(logits.size());
  Sampler sampler;
  for (uint64_t seed = 0; seed < kDraws; ++seed) {
    sampling.seed = seed;
    const Request request{{0}, 1, sampling};
    shares[sampler.sample(logits, {&request, request.prompt, 0, {}}).token] += 1.0 / kDraws;
  }
  return shares;
}

TEST_CASE("samples follow the distribution that temperature, top-k and top-p leave") {
  const std::vector<float> logits{std::log(0.1F), std::log(0.4F), std::log(0.3F), std::log(0.2F)};
  using Row = std::pair<Sampling, std::vector<double>>;
  const Row row =
      GENERATE(Row{{0}, {0, 1, 0, 0}}, Row{{1}, {0.1, 0.4, 0.3, 0.2}},
               Row{{0.5F}, {1.0 / 30, 16.0 / 30, 9.0 / 30, 4.0 / 30}}, Row{{1, 2}, {0, 4.0 / 7, 3.0 / 7, 0}},
               Row{{1, 0, 0.75F}, {0, 4.0 / 9, 3.0 / 9, 2.0 / 9}},
               Row{{1, 3, 0.75F}, {0, 4.0 / 7, 3.0 / 7, 0}}, Row{{1, 0, 1e-9F}, {0, 1, 0, 0}});
  const std::vector<double> shares = frequencies(logits, row.first);
  for (size_t token = 0; token < shares.size(); ++token) {
    CHECK(std::abs(shares[token] - row.second[token]) <= (row.second[token] == 0 ? 0 : 0.02));
  }
}

TEST_CASE("top-p keeps the same tokens whether or not top-k has sorted them") {
  Draws draws(GENERATE(range(0, 20)));
  std::vector<float> logits(3000);
  for (float& logit : logits)
    logit = draws.coin() ? 3 * draws.value() : static_cast<float>(draws.between(0, 3));
  logits.back() = -200;
  const float top_p = (draws.value() + 1) / 2;
  Sampler sampler;
  for (uint64_t seed = 0; seed < 10; ++seed) {
    const auto sample = [&](size_t top_k) {
      const Request request{{0}, 1, {1, top_k, top_p, seed}};
      return sampler.sample(logits, {&request, {0}}).token;
    };
    CHECK(sample(0) == sample(logits.size() - 1));
  }
}

// The definition, with a full sort and noise for every token that is kept. Returns the best two.
std::pair<Token, Token> plain_sample(const std::vector<float>& logits, const Sampling& sampling) {
  std::vector<float> weights = logits;
  const float max = std::ranges::max(logits);
  for (float& weight : weights) weight = math::exp((weight - max) / sampling.temperature);
  std::vector<Token> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::stable_sort(tokens, std::greater(), [&](Token token) { return logits[token]; });
  const double needed = static_cast<double>(sampling.top_p) * row_sum(weights);
  const Random random = Random(sampling.seed.value_or(0)).fork(1);
  std::vector<std::pair<float, Token>> scores;
  double kept = 0;
  for (const Token token : tokens) {
    scores.emplace_back(-(logits[token] + sampling.temperature * random.gumbel(token)), token);
    kept += weights[token];
    if (kept >= needed) break;
  }
  std::ranges::sort(scores);
  return {scores[0].second, scores.size() > 1 ? scores[1].second : Sample().runner_up};
}

TEST_CASE("the sampler's short cuts change no sample") {
  const uint64_t seed = GENERATE(range(0, 150));
  CAPTURE(seed);
  Draws draws(seed);
  std::vector<float> logits(draws.between(2, seed % 3 == 0 ? 3000 : 60));
  const float spread = std::array{0.01F, 1.0F, 5.0F, 40.0F}[seed % 4];
  for (float& logit : logits) logit = spread * (draws.between(0, 3) > 0 ? draws.value() : 0.5F);
  logits.back() = seed % 7 == 0 ? -math::kInfinity : logits.back();
  const float temperature = std::array{1e-38F, 0.1F, 0.7F, 1.0F, 1000.0F}[seed % 5];
  for (uint64_t draw = 0; draw < 12; ++draw) {
    const float top_p = draw % 4 == 0 ? 0.9999999F : 0.5F + 0.499F * draws.value();
    const Request request{{0}, 1, {temperature, 0, top_p, draw}};
    const Sample sample = Sampler().sample(logits, {&request, {0}});
    CHECK(std::pair(sample.token, sample.runner_up) == plain_sample(logits, request.sampling));
  }
}

TEST_CASE("a tie goes to the lower token") {
  CHECK(frequencies({1, 5, 5, 5}, {})[1] > 0.999);
  CHECK(frequencies({1, 5, 5, 5}, {1, 2})[3] == 0);
}

class RoutingCounter final : public Observer {
 public:
  void on_routing(const RoutingInput& input, const Routing& routing) override {
    for (const Bid& bid : routing.bids) ++counts[{input.layer, bid.expert}];
  }
  std::map<std::pair<size_t, size_t>, size_t> counts;
};

TEST_CASE("seeded weights spread tokens over all experts") {
  const uint64_t seed = GENERATE(1, 2, 3);
  const ModelSource source = open_preset("tiny", seed);
  EngineParts parts{make_cpu_ops(available_isas().back(), KernelMode::kInvariant, Team(1)),
                    std::make_unique<Router>(RoutingRule{source.config.gate})};
  Draws draws(seed);
  std::vector<Request> requests(16);
  for (Request& request : requests) request.prompt = draws.tokens(16, source.config.vocab);
  RoutingCounter counter;
  serve(load_model(source.config, *source.weights, *parts.ops), parts, requests, counter);
  REQUIRE(counter.counts.size() == 2 * 16);
  for (const auto& [expert, count] : counter.counts) {  // an even share is 64
    CHECK(count > 16);
    CHECK(count < 128);
  }
}

}  // namespace
}  // namespace cobatch
