#include "engine/routing/policy.h"

#include <algorithm>

#include "engine/base/error.h"

namespace cobatch {
namespace {

using enum Formula;

// clang-format off
constexpr Policy kPolicies[] = {
    {.name = "off", .sweep = Sweep::kTokenMajor, .normalises = true},
    {.name = "gshard", .top_k = 2, .formula = kLingvo, .factor = 2, .padding = Padding::kSkip, .normalises = true},
    {.name = "switch", .top_k = 1, .formula = kMesh, .factor = 2, .minimum = 4, .scope = Scope::kChunk,
     .group_size = 1024, .padding = Padding::kSkip},
    {.name = "no-token-left-behind", .top_k = 1, .formula = kMesh, .factor = 2, .minimum = 4, .spare_tries = 3,
     .scope = Scope::kChunk, .group_size = 1024, .padding = Padding::kSkip, .norm = Norm::kAfter},
    {.name = "vmoe", .top_k = 2, .formula = kVmoe, .factor = 1.05, .scope = Scope::kSequence, .group_size = 8,
     .priority = Priority::kTop1},
    {.name = "fairseq", .top_k = 2, .formula = kShare, .factor = 1, .fraction = 0.25, .padding = Padding::kSkip,
     .normalises = true, .norm = Norm::kAfter},
    {.name = "nllb", .top_k = 2, .formula = kShare, .factor = 1, .fraction = 1, .padding = Padding::kSkip,
     .normalises = true, .norm = Norm::kAfter},
    {.name = "deepspeed", .top_k = 1, .formula = kDeepSpeed, .factor = 1, .minimum = 4, .normalises = true,
     .norm = Norm::kAfter},
    {.name = "megatron", .top_k = 2, .formula = kMegatron, .layout = Layout::kTimeMajor,
     .sweep = Sweep::kTokenMajor, .priority = Priority::kWeight, .normalises = true},
    {.name = "tutel", .top_k = 2, .formula = kShare, .factor = 1, .normalises = true},
    {.name = "capacity-aware", .formula = kCapacityAware, .sweep = Sweep::kTokenMajor,
     .priority = Priority::kWeight, .norm = Norm::kAfter},
    {.name = "expert-choice", .top_k = 1, .formula = kFlaxformer, .factor = 1, .minimum = 4,
     .experts_choose = true, .scope = Scope::kChunk, .group_size = 1024, .sweep = Sweep::kTokenMajor,
     .priority = Priority::kWeight, .padding = Padding::kSkip, .norm = Norm::kNone},
    {.name = "per-request", .formula = kMegatron, .factor = 1, .scope = Scope::kRequest,
     .sweep = Sweep::kTokenMajor, .padding = Padding::kSkip, .normalises = true},
};
// clang-format on

// DeepSpeed's layer has one gating function for k = 1, one for k = 2 and one for the rest.
Policy for_k(Policy policy, size_t top_k) {
  if (policy.formula != kDeepSpeed) return policy;
  if (top_k == 1) policy.padding = Padding::kSkip;
  if (top_k > 2) {
    policy.sweep = Sweep::kTokenMajor;
    policy.priority = Priority::kWeight;
  }
  return policy;
}

template <class... Args>
void need(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) throw InputError(format, std::forward<Args>(args)...);
}

Gate make_gate(const RoutingOptions& options, const Policy& policy, size_t experts, const Gate* model_gate) {
  Gate gate = model_gate != nullptr ? *model_gate : Gate{.top_k = policy.top_k};
  gate.top_k = options.top_k.value_or(gate.top_k);
  need(gate.top_k > 0, "policy '{}' has no usual number of experts per token; give top_k", policy.name);
  need(gate.top_k <= experts, "top_k is {}, but there are only {} experts", gate.top_k, experts);
  gate.score = options.score.value_or(gate.score);
  gate.scale = static_cast<float>(options.scale.value_or(gate.scale));

  const bool normalises =
      model_gate != nullptr ? gate.norm != Norm::kNone : policy.normalises && gate.top_k > 1;
  const bool spare = options.tries.value_or(0) > gate.top_k;
  gate.norm = options.norm.value_or(!normalises ? Norm::kNone : spare ? Norm::kAfter : policy.norm);

  if (options.groups || options.kept_groups) {
    gate.groups = options.groups.value_or(gate.groups);
    gate.kept_groups = options.kept_groups.value_or(gate.groups);
    gate.group_best = std::min<size_t>(2, experts / gate.groups);
  }
  gate.group_best = options.group_best.value_or(gate.group_best);
  need(experts % gate.groups == 0, "{} experts do not divide into {} groups", experts, gate.groups);
  need(gate.kept_groups <= gate.groups, "kept_groups is {}, but there are only {} groups", gate.kept_groups,
       gate.groups);
  need(gate.group_best <= experts / gate.groups, "group_best is {}, but a group has only {} experts",
       gate.group_best, experts / gate.groups);
  return gate;
}

Capacity make_capacity(const RoutingOptions& options, const Policy& policy) {
  const int sizes = (options.factor ? 1 : 0) + (options.fraction ? 1 : 0) + (options.slots ? 1 : 0);
  need(sizes <= 1, "factor, fraction and slots each set the capacity; give only one of them");
  Formula implied = policy.formula;
  if (options.slots) implied = kFixed;
  if (options.fraction || (sizes == 0 && policy.fraction > 0)) implied = kFraction;
  const Formula formula = options.formula.value_or(implied);
  if (formula == kNone) {
    need(sizes == 0 && !options.minimum,
         "a size for the limit is given, but no policy or formula that has one");
    return {};
  }

  const char* key = formula == kFixed ? "slots" : formula == kFraction ? "fraction" : "factor";
  const std::optional<double> slots =
      options.slots ? std::optional(static_cast<double>(*options.slots)) : std::nullopt;
  const std::optional<double> given = formula == kFixed      ? slots
                                      : formula == kFraction ? options.fraction
                                                             : options.factor;
  const double usual = formula == kFixed ? 0 : formula == kFraction ? policy.fraction : policy.factor;
  need(given || (sizes == 0 && usual > 0), "the formula '{}' needs a value for {}", name_of(formula), key);
  need(formula == kFixed || given.value_or(usual) > 0, "{} must be above 0", key);
  return {formula, given.value_or(usual),
          options.minimum.value_or(formula == policy.formula ? policy.minimum : 0)};
}

void set_scope(const RoutingOptions& options, const Policy& policy, RoutingRule& rule) {
  const Scope implied = options.chunk ? Scope::kChunk : options.sequences ? Scope::kSequence : policy.scope;
  rule.scope = options.scope.value_or(implied);
  need(!options.chunk || rule.scope == Scope::kChunk, "chunk needs scope 'chunk', not '{}'",
       name_of(rule.scope));
  need(!options.sequences || rule.scope == Scope::kSequence, "sequences needs scope 'sequence', not '{}'",
       name_of(rule.scope));
  need(rule.scope != Scope::kChunk || options.chunk || policy.scope == Scope::kChunk,
       "scope 'chunk' needs chunk, the number of tokens in one");
  const bool own = rule.scope == policy.scope && (rule.scope == Scope::kChunk || !options.scope);
  rule.group_size = options.chunk.value_or(options.sequences.value_or(own ? policy.group_size : 1));

  const bool causal = rule.scope == Scope::kRequest;
  rule.budget = options.budget.value_or(Budget::kExpert);
  need(!causal || rule.budget == Budget::kExpert,
       "scope 'request' counts the slots of each expert, so it takes no budget by rank");
  rule.sweep = options.sweep.value_or(causal ? Sweep::kTokenMajor : policy.sweep);
  rule.priority = options.priority.value_or(causal ? Priority::kPosition : policy.priority);
  rule.padding = options.padding.value_or(causal ? Padding::kSkip : policy.padding);
  need(!causal || (rule.sweep == Sweep::kTokenMajor && rule.priority == Priority::kPosition &&
                   rule.padding == Padding::kSkip && !rule.experts_choose),
       "scope 'request' serves a request's own tokens in order, so it needs sweep 'token-major', priority "
       "'position', padding 'skip' and tokens that choose their experts");
}

void set_tries(const RoutingOptions& options, const Policy& policy, size_t experts, RoutingRule& rule) {
  const size_t top_k = rule.gate.top_k;
  const size_t eligible = experts / rule.gate.groups * rule.gate.kept_groups;
  need(top_k <= eligible, "top_k is {}, but the kept groups hold only {} experts", top_k, eligible);
  const size_t tries = options.tries.value_or(std::min(eligible, top_k + policy.spare_tries));
  need(tries >= top_k && tries <= eligible, "tries is {}; it must lie between top_k = {} and {}", tries,
       top_k, eligible);
  rule.spare_tries = tries - top_k;
  need(rule.spare_tries == 0 || rule.gate.norm != Norm::kBefore,
       "norm 'before' contradicts tries above top_k: it would count experts that the token does not keep");
  need(!rule.experts_choose || (!options.tries && eligible == experts),
       "under expert choice every expert sees every token, so tries and kept_groups do not apply");

  rule.second_expert = options.second_expert.value_or(SecondExpert::kBest);
  need(rule.second_expert == SecondExpert::kBest ||
           (rule.tries(experts) == 2 && top_k == 2 && eligible == experts),
       "second_expert '{}' needs top_k = 2, with no spare tries and no groups", name_of(rule.second_expert));
  need(!options.thinning || rule.second_expert == SecondExpert::kThinned,
       "thinning needs second_expert 'thinned'");
  rule.thinning = static_cast<float>(options.thinning.value_or(rule.thinning));
}

void set_design(const RoutingOptions& options, RoutingRule& rule) {
  rule.design = options.design.value_or(Design::kTokenChoice);
  rule.bias_update = static_cast<float>(options.bias_update.value_or(0));
  rule.depth_share = options.depth_share.value_or(rule.depth_share);
  need(!options.depth_share || rule.design == Design::kDepths,
       "depth_share needs design 'mixture-of-depths'");
  const bool plain = !rule.capacity.limited() && rule.scope == Scope::kBatch && rule.spare_tries == 0 &&
                     rule.second_expert == SecondExpert::kBest && rule.bias_update == 0;
  need(rule.design == Design::kTokenChoice || plain,
       "design '{}' takes no capacity limit, scope, spare tries, random mode or bias update",
       name_of(rule.design));
  need(
      !rule.is_soft() || !(options.top_k || options.score || options.norm || options.groups || options.scale),
      "design '{}' gives every token all experts, so the gate's settings do not apply", name_of(rule.design));
  const bool about_slots = options.tries || options.scope || options.chunk || options.sequences ||
                           options.sweep || options.priority || options.budget;
  need(rule.capacity.limited() || !about_slots,
       "tries, scope, budget, sweep and priority need a capacity limit; give a policy");
}

}  // namespace

std::span<const Policy> policies() { return kPolicies; }

std::vector<std::string_view> policy_names() {
  std::vector<std::string_view> names;
  for (const Policy& policy : kPolicies) names.push_back(policy.name);
  return names;
}

RoutingRule make_rule(const RoutingOptions& options, size_t experts, const Gate* model_gate) {
  const Policy& named = options.policy != nullptr ? *options.policy : kPolicies[0];
  RoutingRule rule{.gate = make_gate(options, named, experts, model_gate)};
  const Policy policy = for_k(named, rule.gate.top_k);
  rule.experts_choose = policy.experts_choose;
  rule.capacity = make_capacity(options, policy);
  rule.layout = options.layout.value_or(policy.layout);
  rule.seed = options.seed.value_or(0);
  set_scope(options, policy, rule);
  set_tries(options, policy, experts, rule);
  set_design(options, rule);
  return rule;
}

}  // namespace cobatch
