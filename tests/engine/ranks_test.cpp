#include <numeric>

#include "engine/kernels/cpu/isa.h"
#include "engine/ranks/expert_store.h"
#include "engine/ranks/tensor_parallel.h"
#include "engine/runtime/engine.h"
#include "tests/support/catch.h"
#include "tests/support/draws.h"
#include "tests/support/models.h"

namespace cobatch {
namespace {

// Every value of the first request, and the experts of all tokens.
struct Witness final : Observer {
  bool watches(size_t request) const override { return request == 0; }
  void on_output(TracePoint, size_t, std::span<const float> row) override {
    values.insert(values.end(), row.begin(), row.end());
  }
  void on_routing(const RoutingInput&, const Routing& routing) override {
    for (size_t token = 0; token < routing.tokens(); ++token) {
      choices.emplace_back();
      for (const Bid& bid : routing.bids_of(token)) {
        if (bid.granted()) choices.back().push_back(bid.expert);
      }
    }
  }

  std::vector<float> values;
  std::vector<std::vector<uint32_t>> choices;
  Traffic traffic;
};

struct Spread {
  Model model;
  RoutingRule rule{.gate = model.config.gate};

  explicit Spread(const ModelSource& source)
      : model(load_model(source.config, *source.weights, *make_cpu_ops(Isa::kScalar, {}, Team(1)))) {}

  Witness run(const RankLayout& layout, bool sums = false) const {
    EngineParts parts{make_cpu_ops(available_isas().back(), KernelMode::kInvariant, Team(1)),
                      std::make_unique<Router>(rule)};
    if (layout.tensor_ranks > 1)
      parts.ops = std::make_unique<TensorParallelOps>(std::move(parts.ops), layout.tensor_ranks,
                                                      KernelMode::kInvariant);
    if (layout.ranks > 1)
      parts.dispatcher = std::make_unique<Dispatcher>(model.config, rule.gate, layout, sums,
                                                      std::make_unique<SimulatedTransport>(model));
    Draws draws(1);
    const std::vector<Request> requests{{draws.tokens(6, model.config.vocab), 6},
                                        {draws.tokens(9, model.config.vocab), 5}};
    Witness witness;
    serve(model, parts, requests, witness);
    if (parts.dispatcher) witness.traffic = parts.dispatcher->traffic();
    CHECK(parts.ops->has_split() == (layout.tensor_ranks > 1));
    return witness;
  }
};

TEST_CASE("no layout of the ranks changes a bit") {
  const uint64_t seed = GENERATE(range(0, 24));
  CAPTURE(seed);
  Draws draws(seed);
  const ModelSource odd{ModelSource::Kind::kBareConfig, "", 3, parse_config(kOddModel, "test"),
                        seeded_weights(3)};
  Spread spread(seed % 8 < 6 ? small_family(kSmallFamilies[seed % 8]) : odd);
  if (seed / 8 == 1) spread.rule.capacity = {Formula::kFraction, 0.3};
  if (seed / 8 == 2) spread.rule.design = seed % 2 == 0 ? Design::kSoftSequence : Design::kDepthsCausal;
  const RankLayout layout{draws.one_of<size_t>({2, 3, 5, 40}), static_cast<ExpertPlacement>(seed % 3),
                          draws.one_of<size_t>({0, 1, 50}), draws.between(1, 2), draws.between(1, 3)};
  CHECK(bits(spread.run(layout).values) == bits(spread.run({}).values));
}

TEST_CASE("sums by rank follow the rank count, and are as accurate") {
  const Spread spread(open_preset("tiny"));
  const std::vector<float> alone = spread.run({}).values;
  const std::vector<float> three = spread.run({3}, true).values;
  CHECK(bits(three) != bits(alone));
  CHECK(bits(three) != bits(spread.run({5}, true).values));
  REQUIRE(three.size() == alone.size());
  size_t far = 0;
  for (size_t i = 0; i < alone.size(); ++i) far += std::abs(three[i] - alone[i]) < 0.05F ? 0 : 1;
  CHECK(far == 0);
}

TEST_CASE("the traffic is what the routing predicts") {
  const bool sums = GENERATE(false, true);
  const bool weighs_input = GENERATE(false, true);
  const RankLayout layout{GENERATE(size_t{2}, size_t{5}),
                          GENERATE(ExpertPlacement::kContiguous, ExpertPlacement::kShuffled)};
  const Spread spread(weighs_input ? small_family("chunks") : open_preset("tiny"));
  const Witness witness = spread.run(layout, sums);
  const Traffic predicted =
      predict_traffic(layout, spread.model.config.experts, 64, witness.choices, sums, weighs_input);
  CHECK(witness.traffic.bytes > 0);
  CHECK(witness.traffic.bytes == predicted.bytes);
  CHECK(witness.traffic.load == predicted.load);
  CHECK(witness.traffic.most_ranks == predicted.most_ranks);
}

TEST_CASE("copies go from the busiest experts to the idlest ranks, and follow the load") {
  Holders holders({.ranks = 4, .copies = 2}, 8);
  holders.choose_copies(std::vector<uint64_t>{90, 1, 5, 5, 1, 1, 3, 3}, {});
  CHECK(holders.by_rank() == std::vector<std::vector<uint32_t>>{{0, 1}, {2, 3}, {0, 4, 5}, {0, 6, 7}});
  holders.choose_copies(std::vector<uint64_t>{0, 0, 9, 9, 50, 9, 40, 9}, {});
  CHECK(holders.by_rank() == std::vector<std::vector<uint32_t>>{{0, 1, 4}, {2, 3, 6}, {4, 5}, {6, 7}});
}

TEST_CASE("group-limited routing bounds the ranks that a token reaches, with copies too") {
  const Spread spread(open_preset("tiny-sigmoid"));  // 4 experts within 2 of 4 groups
  const RankLayout layout{.ranks = 4, .copies = 8, .rebalance_every = 1};
  CHECK(most_ranks_reached(layout, 16, spread.rule.gate) == 2);
  CHECK(spread.run(layout).traffic.most_ranks == 2);
  const Traffic ungrouped = Spread(open_preset("tiny")).run(layout).traffic;
  CHECK(ungrouped.most_ranks == 4);
  CHECK(ungrouped.copied);
}

TEST_CASE("a capacity limit can be counted by rank") {
  // Four tokens that all want expert 0 of 4, which has one slot in each pool.
  const std::vector<float> logits{1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0};
  const std::vector<TokenPlace> places(4);
  const auto granted = [&](Scope scope, Budget budget, std::vector<uint32_t> homes) {
    Routing routing;
    route({.gate = {1}, .capacity = {Formula::kFixed, 1}, .scope = scope, .budget = budget},
          {.logits = {logits.data(), 4, 4},
           .places = places,
           .homes = {std::ranges::max(homes) + size_t{1}, homes}},
          routing);
    std::string flags;
    for (const Bid& bid : routing.bids) flags += bid.granted() ? '1' : '0';
    return flags;
  };
  CHECK(granted(Scope::kBatch, Budget::kExpert, {0, 0, 1, 1}) == "1000");
  CHECK(granted(Scope::kRank, Budget::kExpert, {0, 0, 0, 0}) == "1000");
  CHECK(granted(Scope::kRank, Budget::kExpert, {0, 0, 1, 1}) == "1010");
  CHECK(granted(Scope::kBatch, Budget::kRank, {0, 0, 1, 1}) == "1100");
  CHECK(granted(Scope::kBatch, Budget::kRank, {0, 0, 0, 1}) == "1110");
}

TEST_CASE("a store holds just the experts that it is told to") {
  const ModelSource source = open_preset("tiny");
  const auto ops = make_cpu_ops(Isa::kScalar, {}, Team(1));
  ExpertStore store(source.config, source.weights);
  constexpr double kExpertBytes = 3 * 64 * 32 * 2;
  store.hold(0, {1, 2, 3}, *ops);
  CHECK(store.bytes() == 3 * kExpertBytes);
  store.hold(0, {3, 9}, *ops);
  CHECK(store.bytes() == 2 * kExpertBytes);
}

}  // namespace
}  // namespace cobatch
