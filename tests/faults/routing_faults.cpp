#include <algorithm>

#include "tests/faults/faults.h"

namespace cobatch {
namespace {

// A router that claims to be dropless, and does this instead.
using Misroute = std::function<void(RoutingRule, const RoutingInput&, size_t threshold, Routing&)>;

class SecretRouter final : public Router {
 public:
  SecretRouter(const RoutingRule& rule, Misroute misroute, size_t threshold)
      : Router(rule), misroute_(std::move(misroute)), threshold_(threshold) {}
  void route(const RoutingInput& input, const RoutingLog&, Routing& routing) override {
    misroute_(rule(), input, threshold_, routing);
  }

 private:
  Misroute misroute_;
  size_t threshold_;
};

auto router_fault(const Misroute& misroute) {
  return [=](size_t threshold) {
    return Replacements{nullptr, [=](EngineParts& parts) {
                          parts.router =
                              std::make_unique<SecretRouter>(parts.router->rule(), misroute, threshold);
                        }};
  };
}

auto hidden_limit(const std::function<size_t(const RoutingInput&, size_t threshold)>& slots,
                  Priority priority = Priority::kPosition, bool experts_choose = false) {
  return router_fault([=](RoutingRule rule, const RoutingInput& input, size_t threshold, Routing& routing) {
    rule.capacity = {Formula::kFixed, static_cast<double>(slots(input, threshold))};
    rule.priority = priority;
    rule.experts_choose = experts_choose;
    route(rule, input, routing);
  });
}

// Routes on logits that `logit` makes of the real ones.
auto misread_logits(
    const std::function<float(ConstRows, size_t token, size_t expert, size_t threshold)>& logit) {
  return router_fault([=](const RoutingRule& rule, RoutingInput input, size_t threshold, Routing& routing) {
    std::vector<float> logits(input.logits.count * input.logits.width);
    for (size_t i = 0; i < logits.size(); ++i)
      logits[i] = logit(input.logits, i / input.logits.width, i % input.logits.width, threshold);
    input.logits = {logits.data(), input.logits.count, input.logits.width};
    route(rule, input, routing);
  });
}

// Logits are bf16, as in most servers. In odd rows, the higher of two tied experts wins.
void break_ties_by_row(const RoutingRule& rule, RoutingInput input, size_t, Routing& routing) {
  const size_t experts = input.logits.width;
  std::vector<float> coarse(input.logits.count * experts);
  for (size_t i = 0; i < coarse.size(); ++i)
    coarse[i] = widen(to_operand(input.logits[i / experts][i % experts]));
  input.logits = {coarse.data(), input.logits.count, experts};
  route(rule, input, routing);
  for (size_t token = 1; token < routing.tokens(); token += 2) {
    Bid& last = routing.bids_of(token).back();
    for (uint32_t expert = last.expert; expert < experts; ++expert) {
      if (input.logits[token][expert] == input.logits[token][last.expert]) last.expert = expert;
    }
  }
}

}  // namespace

std::vector<Fault> routing_faults() {
  const auto fixed = [](const RoutingInput&, size_t t) { return t; };
  const auto by_tokens = [](const RoutingInput& input, size_t t) {
    return ceil_div(input.logits.count * t, 16);
  };
  const auto real_tokens = [](const RoutingInput& input, size_t) -> size_t {
    return std::ranges::count(input.places, false, &TokenPlace::padding);
  };
  const auto roomy = [](const RoutingInput& input, size_t t) {
    return std::max(t, input.logits.count * 9 / 10);
  };
  const auto first_rows = [](ConstRows logits, size_t token, size_t expert, size_t t) {
    return logits[token < t ? token : 0][expert];
  };
  return {
      {"D1", "T slots, first come first served", 2, 256, {"slots"}, hidden_limit(fixed)},
      {"D2", "T slots, filled by score", 2, 256, {"slots"}, hidden_limit(fixed, Priority::kWeight)},
      {"D3", "slots for T/16 of the batch's tokens", 4, 12, {"slots"}, hidden_limit(by_tokens)},
      {"D4", "padding rows take slots", 1, 1, {"slots"}, hidden_limit(real_tokens, Priority::kReverse)},
      {"D5", "a buffer of T rows that extreme skew overflows", 64, 1024, {"slots"}, hidden_limit(roomy)},
      {"D6", "router ties broken by row", 1, 1, {"choice"}, router_fault(break_ties_by_row)},
      {"D7", "routing right for the first T rows only", 8, 1024, {"choice"}, misread_logits(first_rows)},
      {"D8",
       "experts choose T/16 of the tokens",
       2,
       8,
       {"slots"},
       hidden_limit(by_tokens, Priority::kWeight, true)},
  };
}

}  // namespace cobatch
