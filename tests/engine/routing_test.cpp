#include <cmath>
#include <map>

#include "engine/routing/designs.h"
#include "engine/routing/policy.h"
#include "engine/routing/router.h"
#include "tests/support/catch.h"
#include "tests/support/draws.h"

namespace cobatch {
namespace {

using Experts = std::vector<std::vector<uint32_t>>;  // per token, in rank order

RoutingOptions options_for(std::string_view policy, size_t top_k, double factor = 1) {
  RoutingOptions options;
  options.policy = &policies()[parse_name("policy", policy, policy_names())];
  options.top_k = top_k;
  if (policy != "off") options.factor = factor;
  return options;
}

struct Tokens {
  size_t experts;
  std::vector<float> logits;
  std::vector<TokenPlace> places;

  // Each row gives one token's probabilities.
  explicit Tokens(const std::vector<std::vector<float>>& rows, std::vector<uint32_t> lengths = {})
      : experts(rows[0].size()) {
    for (const auto& row : rows) {
      for (const float probability : row) logits.push_back(std::log(probability));
    }
    if (lengths.empty()) lengths.push_back(rows.size());
    for (uint32_t sequence = 0; sequence < lengths.size(); ++sequence) {
      for (uint32_t offset = 0; offset < lengths[sequence]; ++offset)
        places.push_back({sequence, offset, offset});
    }
  }

  RoutingInput input() const { return {{logits.data(), places.size(), experts}, places}; }
  Routing routed(const RoutingRule& rule) const {
    Routing routing;
    route(rule, input(), routing);
    return routing;
  }
  Routing routed(const RoutingOptions& options) const { return routed(make_rule(options, experts, nullptr)); }
};

Experts granted(const Routing& routing) {
  Experts experts(routing.tokens());
  for (size_t token = 0; token < experts.size(); ++token) {
    for (const Bid& bid : routing.bids_of(token)) {
      if (bid.granted()) experts[token].push_back(bid.expert);
    }
  }
  return experts;
}

RoutingOptions with_slots(std::string_view policy, size_t top_k, size_t slots) {
  RoutingOptions options = options_for(policy, top_k);
  options.factor.reset();
  options.slots = slots;
  return options;
}

TEST_CASE("formulas that no recorded case covers") {
  const auto slots = [](std::string_view policy, size_t top_k, double factor, size_t tokens) {
    return make_rule(options_for(policy, top_k, factor), 8, nullptr).capacity.slots(tokens, 8, top_k);
  };
  CHECK(slots("switch", 1, 1.25, 100) == 15);  // floor(15.6)
  CHECK(slots("switch", 1, 1.25, 2) == 4);
  CHECK(slots("switch", 1, 100, 10) == 10);
  CHECK(slots("gshard", 2, 2, 100) == 28);  // 25, up to a multiple of 4
  CHECK(slots("gshard", 2, 1, 3) == 4);
  CHECK(slots("vmoe", 2, 1.05, 62) == 20);       // ceil(16.3)
  CHECK(slots("expert-choice", 1, 1, 52) == 6);  // 6.5 and 7.5 go to the even number
  CHECK(slots("expert-choice", 1, 1, 60) == 8);
  CHECK(slots("tutel", 2, 0.5, 6) == 0);
}

TEST_CASE("gshard lets a later first choice evict an earlier second one") {
  const Routing routing = Tokens({{0.6F, 0.3F, 0.1F}, {0.1F, 0.6F, 0.3F}}).routed(with_slots("gshard", 2, 1));
  CHECK(granted(routing) == Experts{{0}, {1, 2}});
  CHECK(std::abs(routing.bids[0].weight - 2.0 / 3) < 1e-6);  // normalised before the drop
}

TEST_CASE("no token left behind reroutes, at the weight of the expert that it reaches") {
  const Tokens tokens({{0.5F, 0.3F, 0.2F}, {0.7F, 0.2F, 0.1F}, {0.6F, 0.3F, 0.1F}, {0.6F, 0.3F, 0.1F}});
  CHECK(granted(tokens.routed(with_slots("switch", 1, 1))) == Experts{{0}, {}, {}, {}});
  const Routing routing = tokens.routed(with_slots("no-token-left-behind", 1, 1));
  CHECK(granted(routing) == Experts{{0}, {1}, {2}, {}});
  CHECK(std::abs(routing.bids_of(1)[1].weight - 0.2) < 1e-6);
}

TEST_CASE("vmoe serves the most confident token first, among 8 sequences") {
  std::vector<std::vector<float>> rows(9, {0.6F, 0.4F});
  rows[5] = {0.9F, 0.1F};
  const Routing routing = Tokens(rows, std::vector<uint32_t>(9, 1)).routed(with_slots("vmoe", 1, 1));
  CHECK(granted(routing) == Experts{{}, {}, {}, {}, {}, {0}, {}, {}, {0}});
}

TEST_CASE("under expert choice a token gets any number of experts") {
  const Tokens tokens({{0.45F, 0.45F, 0.1F}, {0.3F, 0.3F, 0.4F}, {0.33F, 0.33F, 0.34F}});
  CHECK(granted(tokens.routed(with_slots("expert-choice", 1, 1))) == Experts{{0, 1}, {2}, {}});
}

TEST_CASE("layouts, chunks and padding decide who comes first") {
  Tokens tokens(std::vector<std::vector<float>>(5, {0.9F, 0.1F}), {3, 2});
  RoutingOptions options = with_slots("switch", 1, 2);
  CHECK(granted(tokens.routed(options)) == Experts{{0}, {0}, {}, {}, {}});
  options.layout = Layout::kTimeMajor;
  CHECK(granted(tokens.routed(options)) == Experts{{0}, {}, {}, {0}, {}});
  options.chunk = 3;
  CHECK(granted(tokens.routed(options)) == Experts{{0}, {}, {0}, {0}, {0}});
  options = with_slots("switch", 1, 2);
  tokens.places[1].padding = tokens.places[2].padding = true;
  CHECK(granted(tokens.routed(options)) == Experts{{0}, {}, {}, {0}, {}});
  options.padding = Padding::kCompete;
  CHECK(granted(tokens.routed(options)) == Experts{{0}, {0}, {}, {}, {}});
}

TEST_CASE("a per-request limit grows with the position") {
  // ceil((position + 1) / 2) slots
  const Tokens tokens(std::vector<std::vector<float>>(6, {0.9F, 0.1F}), {4, 2});
  CHECK(granted(tokens.routed(options_for("per-request", 1))) == Experts{{0}, {}, {0}, {}, {0}, {}});
}

TEST_CASE("random modes are seeded, and draw at the stated rates") {
  const Tokens tokens(std::vector<std::vector<float>>(20000, {0.76F, 0.18F, 0.06F}));
  const auto share_of = [&](const RoutingOptions& options, uint32_t expert) {
    size_t count = 0;
    for (const auto& experts : granted(tokens.routed(options))) count += std::ranges::count(experts, expert);
    return static_cast<double>(count) / 20000;
  };
  RoutingOptions options = options_for("off", 2);
  options.second_expert = SecondExpert::kSampled;
  CHECK(std::abs(share_of(options, 2) - 0.25) < 0.012);
  options.second_expert = SecondExpert::kThinned;
  options.thinning = 0.5;
  CHECK(std::abs(share_of(options, 1) - 0.18 / 0.94 / 0.5) < 0.012);

  options = with_slots("deepspeed", 1, 10000);
  options.priority = Priority::kRandom;
  const Experts first = granted(tokens.routed(options));
  CHECK(std::abs(std::count(first.begin(), first.begin() + 10000, std::vector<uint32_t>{0}) - 5000) < 120);
  CHECK(granted(tokens.routed(options)) == first);
  options.seed = 1;
  CHECK(granted(tokens.routed(options)) != first);
}

TEST_CASE("the bias update turns tokens away from a busy expert") {
  const Tokens tokens({{0.52F, 0.48F}});
  Router router({.gate = {.top_k = 1}, .bias_update = 0.015F});
  std::vector<uint32_t> chosen;
  for (int step = 0; step < 4; ++step) {
    Routing routing;
    router.route(tokens.input(), {}, routing);
    chosen.push_back(routing.bids[0].expert);
    CHECK(std::abs(routing.bids[0].weight - (chosen.back() == 0 ? 0.52 : 0.48)) < 1e-6);
  }
  CHECK(chosen == std::vector<uint32_t>{0, 0, 1, 0});
}

// The log of one sequence on one page.
struct Page {
  std::vector<uint32_t> storage = std::vector<uint32_t>(16);
  std::vector<uint32_t> pages{0};
  std::vector<std::span<const uint32_t>> tables{pages};
  RoutingLog log{storage.data(), 1, 16, tables};
};

TEST_CASE("experts chosen once follow the prompt's mean, and stay") {
  Page page;
  Router router({.gate = {.top_k = 1}, .design = Design::kOncePerRequest});
  Routing routing;
  router.route(Tokens({{0.6F, 0.4F}, {0.1F, 0.9F}}).input(), page.log, routing);
  CHECK(granted(routing) == Experts{{1}, {1}});
  Tokens later({{0.8F, 0.2F}});
  later.places[0].position = 2;
  router.route(later.input(), page.log, routing);
  CHECK(granted(routing) == Experts{{1}});
  CHECK(std::abs(routing.bids[0].weight - 0.2) < 1e-6);
}

TEST_CASE("Mixture of Depths takes the top share, or in its causal form all above zero") {
  Page page;
  const Tokens tokens({{2}, {0.5F}, {4}, {3}});
  CHECK(choose_for_depth({.gate = {}, .design = Design::kDepths, .depth_share = 0.5}, tokens.input(),
                         page.log) == std::vector{false, false, true, true});
  CHECK(choose_for_depth({.gate = {}, .design = Design::kDepthsCausal}, tokens.input(), page.log) ==
        std::vector{true, false, true, true});
  CHECK(count_entered(page.log, 0, 3) == 2);
}

TEST_CASE("Soft MoE mixes tokens into slots, and slots into tokens") {
  const Tokens tokens({{1, 3}, {3, 1}, {4, 4}}, {2, 1});
  const bool across = GENERATE(false, true);
  const RoutingRule rule{.gate = {.top_k = 1}, .design = across ? Design::kSoftBatch : Design::kSoftSequence};
  Routing routing;
  Router(rule).route(tokens.input(), {}, routing);
  Dispatch mix;
  Dispatch dispatch;
  assign_soft_slots(rule, tokens.input(), routing, mix, dispatch);
  CHECK(dispatch.slots() == (across ? 2 : 4));
  CHECK(mix.uses_of(0).size() == (across ? 3 : 2));
  CHECK(std::abs(mix.uses_of(0)[1].weight - (across ? 3.0 / 8 : 3.0 / 4)) < 1e-6);
  CHECK(std::abs(dispatch.uses_of(0)[1].weight - 0.75) < 1e-6);
  CHECK(dispatch.uses_of(2)[1].slot == (across ? 1 : 3));
}

TEST_CASE("every policy keeps its limit, and an ample limit is none") {
  const std::string_view policy = GENERATE(from_range(policy_names()));
  const uint64_t seed = GENERATE(range(0, 15));
  CAPTURE(policy, seed);
  Draws draws(seed);
  const size_t experts = draws.between(1, 9);
  const std::vector<uint32_t> lengths{static_cast<uint32_t>(draws.between(2, 30)),
                                      static_cast<uint32_t>(draws.between(1, 30))};
  std::vector<std::vector<float>> rows(lengths[0] + lengths[1], std::vector<float>(experts));
  for (auto& row : rows) {
    for (float& value : row) value = static_cast<float>(draws.between(1, 6));  // with many ties
  }
  const Tokens tokens(rows, lengths);
  RoutingRule rule = make_rule(options_for(policy, draws.between(1, experts), draws.one_of({0.3, 1.0, 1.7})),
                               experts, nullptr);

  const Routing routing = tokens.routed(rule);
  std::map<std::pair<uint32_t, uint32_t>, size_t> loads;
  size_t faults = 0;
  for (size_t token = 0; token < routing.tokens(); ++token) {
    for (const Bid& bid : routing.bids_of(token)) {
      if (bid.granted())
        faults += ++loads[{routing.pools[token].id, bid.expert}] > routing.pools[token].slots ? 1 : 0;
    }
    faults += granted(routing)[token].size() > rule.most_kept(experts) ? 1 : 0;
  }
  for (size_t token = 0; token < routing.tokens(); ++token) {  // and nobody is refused while there is room
    for (const Bid& bid : routing.bids_of(token)) {
      if (bid.state == Bid::State::kRefused)
        faults += loads[{routing.pools[token].id, bid.expert}] < routing.pools[token].slots ? 1 : 0;
    }
  }
  CHECK(faults == 0);

  rule.capacity = {Formula::kFixed, static_cast<double>(rows.size())};
  const Routing ample = tokens.routed(rule);
  rule.capacity = {};
  const auto same = [](const Bid& a, const Bid& b) {
    return a.expert == b.expert && a.state == b.state && a.weight == b.weight;
  };
  CHECK(std::ranges::equal(ample.bids, tokens.routed(rule).bids, same));
}

}  // namespace
}  // namespace cobatch
