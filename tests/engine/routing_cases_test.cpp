// The outputs of the real systems' own code, from tests/fixtures/routing.
#include <cmath>

#include "engine/base/files.h"
#include "engine/base/json_file.h"
#include "engine/routing/policy.h"
#include "engine/routing/procedure.h"
#include "tests/support/catch.h"

namespace cobatch {
namespace {

using nlohmann::json;

RoutingOptions policy(std::string_view name, size_t top_k, const json& factor = nullptr) {
  RoutingOptions options;
  options.policy = &policies()[parse_name("policy", name, policy_names())];
  options.top_k = top_k;
  if (!factor.is_null()) options.factor = factor.get<double>();
  return options;
}

RoutingOptions deepspeed(const std::string& system, const json& given) {
  RoutingOptions options =
      policy("deepspeed", given.value("k", system.ends_with("top1") ? 1 : 2), given["capacity_factor"]);
  options.minimum = given["min_capacity"].get<size_t>();
  if (given.contains("drop_policy")) {  // its top-k function, called directly whatever k is
    options.sweep = Sweep::kTokenMajor;
    options.priority = given["drop_policy"] == "probs" ? Priority::kWeight : Priority::kPosition;
    options.norm = Norm::kAfter;
  }
  if (given["drop_tokens"] == false) options.factor = 1e6;
  return options;
}

RoutingOptions fairseq(const std::string& system, const json& given) {
  const bool nllb = system.starts_with("hf");
  RoutingOptions options = policy(nllb ? "nllb" : "fairseq", system.ends_with("top1") ? 1 : 2);
  const double fraction = given["moe_eval_capacity_token_fraction"];
  if ((nllb ? given["training"] == false : given["eval_mode"] == true) && fraction > 0) {
    options.fraction = fraction;
  } else if (nllb && !given["expert_capacity"].is_null()) {
    options.slots = given["expert_capacity"].get<size_t>();
  } else {
    options.factor = given.value("capacity_factor", 1.0);
  }
  if (given.value("batch_prioritized_routing", false)) options.priority = Priority::kTop1;
  if (given.value(nllb ? "normalize_router_prob_before_dropping" : "normalize_gate_prob_before_dropping",
                  false))
    options.norm = Norm::kBefore;
  if (given.value("router_ignore_padding_tokens", false)) options.padding = Padding::kCompete;
  return options;
}

RoutingOptions megatron(const json& given) {
  const json& factor = given["moe_expert_capacity_factor"];
  RoutingOptions options = policy(factor.is_null() ? "off" : "megatron", given["moe_router_topk"], factor);
  if (given["moe_token_drop_policy"] == "position") options.priority = Priority::kPosition;
  if (given["moe_router_pre_softmax"] == true) options.norm = Norm::kNone;
  if (given["moe_router_score_function"] == "sigmoid") options.score = Score::kSigmoid;
  options.scale = given.value("moe_router_topk_scaling_factor", 1.0);
  if (given.contains("moe_router_num_groups")) {
    options.groups = given["moe_router_num_groups"].get<size_t>();
    options.kept_groups = given["moe_router_group_topk"].get<size_t>();
    options.group_best =
        given["moe_router_topk"].get<size_t>() / given["moe_router_group_topk"].get<size_t>();
  }
  return options;
}

RoutingOptions deepseek(const json& given) {
  RoutingOptions options = policy("off", given["n_activated_experts"]);
  const bool sigmoid = given["score_func"] == "sigmoid";
  options.score = sigmoid ? Score::kSigmoid : Score::kSoftmax;
  options.norm = sigmoid ? Norm::kBefore : Norm::kNone;
  options.scale = given["route_scale"].get<double>();
  options.groups = given["n_expert_groups"].get<size_t>();
  options.kept_groups = given["n_limited_groups"].get<size_t>();
  if (given["bias"].is_null()) options.group_best = 1;
  return options;
}

RoutingOptions translate(const std::string& system, const json& given) {
  if (system.starts_with("deepspeed")) return deepspeed(system, given);
  if (system.starts_with("fairseq") || system.starts_with("hf-nllb")) return fairseq(system, given);
  if (system.starts_with("megatron")) return megatron(given);
  if (system == "deepseek-v3") return deepseek(given);
  if (system == "six-tokens") return policy("off", given["k"]);
  if (system == "hf-switch") {
    RoutingOptions options = policy("switch", 1);
    options.scope = Scope::kSequence;
    options.slots = given["expert_capacity"].get<size_t>();
    return options;
  }
  if (system == "capacity-aware") {
    RoutingOptions options = policy(system, given["num_experts_per_tok"], given["expert_capacity"]);
    if (given["strategy"] != "score")
      options.priority = given["strategy"] == "first" ? Priority::kPosition : Priority::kReverse;
    if (given["norm_topk_prob"] == true) options.norm = Norm::kAfter;
    return options;
  }
  RoutingOptions options = policy("tutel", given["top_k"], given["capacity_factor"]);
  if (given["batch_prioritized_routing"] == true) options.priority = Priority::kTop1;
  if (given["normalize_gate"] == false) options.norm = Norm::kNone;
  return options;
}

std::vector<TokenPlace> places_of(const json& given, size_t tokens) {
  const uint32_t length = given.value("sequence_length", tokens);
  const auto is = [&](const char* mask, size_t token, int value) {
    return given.value(mask, json()).is_array() && given[mask][token] == value;
  };
  std::vector<TokenPlace> places;
  places.reserve(tokens);
  for (uint32_t token = 0; token < tokens; ++token) {
    const bool padding =
        is("padding_mask", token, 1) || is("input_mask", token, 1) || is("used_token", token, 0);
    places.push_back({token / length, token % length, token % length, padding});
  }
  return places;
}

std::vector<float> flatten(const json& rows) {
  std::vector<float> values;
  for (const json& row : rows) {
    for (const json& value : row) values.push_back(value);
  }
  return values;
}

std::vector<float> dense_weights(const Routing& routing) {
  std::vector<float> weights(routing.tokens() * routing.experts);
  for (size_t token = 0; token < routing.tokens(); ++token) {
    for (const Bid& bid : routing.bids_of(token)) weights[token * routing.experts + bid.expert] = bid.weight;
  }
  return weights;
}

std::vector<size_t> loads(const std::vector<float>& weights, size_t experts) {
  std::vector<size_t> counts(experts);
  for (size_t i = 0; i < weights.size(); ++i) counts[i % experts] += weights[i] != 0 ? 1 : 0;
  return counts;
}

void check_case(const json& recorded) {
  const json& given = recorded["options"];
  const size_t tokens = recorded["logits"].size();
  const size_t experts = recorded["logits"][0].size();
  const std::vector<float> logits = flatten(recorded["logits"]);
  const std::vector<float> bias = flatten(given.value("bias", given.value("expert_bias", json())));
  const std::vector<TokenPlace> places = places_of(given, tokens);
  const RoutingInput input{{logits.data(), tokens, experts}, places, bias};
  RoutingRule rule = make_rule(translate(recorded["system"], given), experts, nullptr);
  Routing routing;
  route(rule, input, routing);
  const std::vector<float> weights = dense_weights(routing);
  std::vector<float> expected = flatten(recorded["weights"]);

  CHECK(routing.pools[0].slots ==
        (recorded["capacity"].is_null() ? kUnlimited : recorded["capacity"].get<size_t>()));
  CHECK(std::ranges::count(routing.bids, Bid::State::kRefused, &Bid::state) ==
        recorded["dropped"].get<ptrdiff_t>());
  CHECK(loads(weights, experts) == loads(expected, experts));
  if (recorded["system"] == "six-tokens")
    CHECK(loads(weights, experts) == std::vector<size_t>{1, 2, 1, 3, 0, 0, 3, 2});
  if (recorded["tie_dependent"] ==
      true) {  // the winners are an accident, so only kept weights can be compared
    rule.capacity = {};
    route(rule, input, routing);
    const std::vector<float> unlimited = dense_weights(routing);
    for (size_t i = 0; i < weights.size(); ++i) {
      if (expected[i] != 0) REQUIRE(std::abs(expected[i] - unlimited[i]) <= 2e-6F);
      expected[i] = weights[i] != 0 ? unlimited[i] : 0;
    }
  }
  size_t wrong = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    wrong += (weights[i] != 0) == (expected[i] != 0) && std::abs(weights[i] - expected[i]) <= 2e-6F ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("the procedure reproduces every recorded case") {
  size_t cases = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(COBATCH_SOURCE_DIR "/tests/fixtures/routing")) {
    if (entry.path().extension() != ".json") continue;
    CAPTURE(entry.path().filename());
    check_case(parse_json(read_file(entry.path(), 1 << 20), entry.path().string()));
    ++cases;
  }
  CHECK(cases == 95);
}

}  // namespace
}  // namespace cobatch
