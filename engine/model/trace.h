// What the engine shows of its work. The list of trace points is part of the numerics contract.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/base/names.h"
#include "engine/model/config.h"
#include "engine/model/step.h"

namespace cobatch {

// In the order of the forward pass.
enum class Op : uint8_t {
  kEmbed,
  kDepthScore,
  kDepthChoice,
  kAttentionNorm,
  kQkv,
  kValueNorm,
  kQkNorm,
  kRope,
  kQueryUp,
  kQueryRope,
  kAbsorb,
  kKvRead,
  kAttention,
  kValueUp,
  kAttentionOut,
  kAttentionPostNorm,
  kAttentionAdd,
  kFfnNorm,
  kRouterNorm,
  kRouter,
  kChoice,
  kSlots,
  kExpertNorm,
  kExpertIn,
  kExpertUp,
  kExpertAct,
  kExpertDown,
  kMlpUp,
  kMlpAct,
  kMlpDown,
  kMlpPostNorm,
  kSharedGate,
  kCombine,
  kCombineNorm,
  kFfnSum,
  kFfnPostNorm,
  kFfnAdd,
  kLayerScale,
  kDepthAdd,
  kFinalNorm,
  kLogits,
  kToken
};
constexpr auto enum_names(Op) {
  return spellings("embed", "depth_score", "depth_choice", "attention_norm", "qkv", "value_norm", "qk_norm",
                   "rope", "query_up", "query_rope", "absorb", "kv_read", "attention", "value_up",
                   "attention_out", "attention_post_norm", "attention_add", "ffn_norm", "router_norm",
                   "router", "choice", "slots", "expert_norm", "expert_in", "expert_up", "expert_act",
                   "expert_down", "mlp_up", "mlp_act", "mlp_down", "mlp_post_norm", "shared_gate", "combine",
                   "combine_norm", "ffn_sum", "ffn_post_norm", "ffn_add", "layer_scale", "depth_add",
                   "final_norm", "logits", "token");
}

struct TracePoint {
  uint32_t layer = 0;  // 0 for an op outside the layers
  Op op = Op::kEmbed;

  bool operator==(const TracePoint&) const = default;
  bool in_layer() const { return op > Op::kEmbed && op < Op::kFinalNorm; }
};

// Every point that a token passes, in order. Only a token whose successor is sampled reaches the last three.
std::vector<TracePoint> trace_points(const ModelConfig& config, const RoutingRule& rule);
constexpr size_t kHeadPoints = 3;

// Under Mixture of Depths, every second layer lets tokens skip it.
inline bool is_skippable(const ModelConfig& config, const RoutingRule& rule, size_t layer) {
  return rule.skips_layers() && layer % 2 == 1 && config.layers[layer].has_experts;
}

// Whether an expert's input is anything but a token's own row.
inline bool mixes_expert_inputs(const ModelConfig& config, const RoutingRule& rule) {
  return rule.is_soft() || config.family->weighs_expert_input;
}

// The outcome of choosing one token.
struct Sample {
  Token token = 0;
  Token runner_up = 0;
  float margin = 0.0F;  // by how much the runner-up's logit would have to rise to win
};

// What can befall a request in a server. The engine reports the first six; the rest can be read off the
// steps.
enum class Event : uint8_t {
  kCut,
  kCacheHit,
  kPreempted,
  kCancelled,
  kDraftAccepted,
  kDraftRejected,
  kJoined,
  kPadded,
  kScattered
};
constexpr auto enum_names(Event) {
  return spellings("a cut prompt", "a cache hit", "a preemption", "a cancellation", "an accepted draft",
                   "a rejected draft", "a prefill beside a decode", "a padded step", "scattered pages");
}

// Sees the engine's tensors, and can change none of them. Rows are those of the current step.
class Observer {
 public:
  virtual ~Observer() = default;

  // Only watched requests reach on_output, on_cache_* and on_prompt_logits.
  virtual bool watches(size_t /*request*/) const { return false; }
  virtual bool wants_prompt_logits() const { return false; }

  // Whether on_output may come for several rows at once, and on_cache_* for several requests.
  virtual bool takes_threads() const { return false; }

  // `tokens` are those that the event concerns; for a cache hit, those that need not be computed.
  virtual void on_event(size_t /*request*/, Event /*event*/, size_t /*tokens*/) {}

  virtual void on_step(const Step& /*step*/) {}
  virtual void on_output(TracePoint /*point*/, size_t /*row*/, std::span<const float> /*values*/) {}

  // A request's cache entries as attention is about to read them (Ops::load_kv), from index 0 up.
  // on_cache_read says that those given since index 0 are what this row reads.
  virtual void on_cache_entry(size_t /*request*/, size_t /*index*/, std::span<const Bf16> /*entry*/) {}
  virtual void on_cache_read(TracePoint /*point*/, size_t /*row*/) {}

  // The rows here are those that entered the layer; `input.places` says whose they are.
  virtual void on_routing(const RoutingInput& /*input*/, const Routing& /*routing*/) {}
  virtual void on_prompt_logits(size_t /*row*/, std::span<const float> /*logits*/) {}
  virtual void on_sample(size_t /*row*/, const Sample& /*sample*/) {}
};

}  // namespace cobatch
