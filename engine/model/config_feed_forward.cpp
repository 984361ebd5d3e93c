#include <fmt/core.h>

#include "engine/model/config_sections.h"

namespace cobatch {
namespace {

// DeepSeek-V3's: a sigmoid gate with a correction bias and groups, shared experts, and dense first layers.
void read_grouped_experts(ConfigKeys& keys, ModelConfig& config) {
  keys.require("scoring_func", "sigmoid");
  keys.require("topk_method", "noaux_tc");
  keys.require("moe_layer_freq", 1);
  Gate& gate = config.gate;
  gate.score = Score::kSigmoid;
  gate.scale = keys.number("routed_scaling_factor", 1e-9, 1e9);
  gate.groups = keys.count("n_group", 1, config.experts);
  gate.kept_groups = keys.count("topk_group", 1, gate.groups);
  gate.group_best = std::min<size_t>(2, config.experts / gate.groups);
  if (config.experts % gate.groups != 0 || config.experts / gate.groups * gate.kept_groups < gate.top_k) {
    keys.fail("n_group", fmt::format("must divide the {} experts, and leave {} in the kept groups",
                                     config.experts, gate.top_k));
  }
  config.router_bias = true;
  const size_t shared = keys.count("n_shared_experts", 0, kMaxWidth / config.expert_width);
  std::ranges::fill(config.layers, LayerConfig{true, shared * config.expert_width});
  std::fill_n(config.layers.begin(),
              std::min(config.layers.size(), keys.count("first_k_dense_replace", 0, kMaxLayers)),
              LayerConfig{false, keys.count("intermediate_size", 1, kMaxWidth)});
}

// Qwen's: experts in every so many layers, less those of a list.
void read_sparse_step(ConfigKeys& keys, ModelConfig& config) {
  const LayerConfig dense{false, keys.count("intermediate_size", 1, kMaxWidth)};
  const size_t step = keys.count("decoder_sparse_step", 1, kMaxLayers);
  for (size_t layer = 0; layer < config.layers.size(); ++layer) {
    if ((layer + 1) % step != 0) config.layers[layer] = dense;
  }
  for (const size_t layer : keys.counts("mlp_only_layers", config.layers.size() - 1))
    config.layers[layer] = dense;
}

// Llama 4's: experts and a shared one in every so many layers, or in those of a list.
void read_interleaved_experts(ConfigKeys& keys, ModelConfig& config) {
  config.gate.score = Score::kSigmoid;
  config.gate.ranks_logits = true;
  std::ranges::fill(config.layers, LayerConfig{false, keys.count("intermediate_size_mlp", 1, kMaxWidth)});
  std::vector<size_t> sparse = keys.counts("moe_layers", config.layers.size() - 1);
  const size_t step = keys.count("interleave_moe_layer_step", 1, kMaxLayers);
  for (size_t layer = step - 1; layer < config.layers.size() && !keys.has("moe_layers"); layer += step)
    sparse.push_back(layer);
  for (const size_t layer : sparse) config.layers[layer] = {true, config.expert_width};
}

void read_experts(ConfigKeys& keys, ModelConfig& config) {
  const bool grouped = keys.has_default("n_group");
  const std::string count_key = grouped                         ? "n_routed_experts"
                                : keys.has("num_local_experts") ? "num_local_experts"
                                                                : "num_experts";
  config.experts = keys.count(count_key, 1, kMaxExperts);
  for (const char* same : {"num_experts", "num_local_experts"}) keys.require(same, config.experts);
  config.expert_width = keys.count(std::string(config.family->expert_width_key), 1, kMaxWidth);
  config.gate.top_k =
      keys.count(config.family->sandwich ? "top_k_experts" : "num_experts_per_tok", 1, config.experts);
  keys.require("experts_per_token", config.gate.top_k);
  if (config.family->always_normalises || (keys.has_default("norm_topk_prob") && keys.flag("norm_topk_prob")))
    config.gate.norm = Norm::kBefore;
  const std::string shared =
      config.family->sandwich ? "intermediate_size" : "shared_expert_intermediate_size";
  std::ranges::fill(config.layers, LayerConfig{true, config.family->sandwich || keys.has_default(shared)
                                                         ? keys.count(shared, 1, kMaxWidth)
                                                         : 0});
  if (grouped) read_grouped_experts(keys, config);
  if (keys.has_default("decoder_sparse_step")) read_sparse_step(keys, config);
  if (keys.has_default("interleave_moe_layer_step")) read_interleaved_experts(keys, config);
}

Activation read_activation(ConfigKeys& keys) {
  if (keys.has_default("hidden_activation")) {
    keys.require("hidden_activation", "gelu_pytorch_tanh");
    return Activation::kGelu;
  }
  if (keys.has("hidden_act") && !find_name(keys.text("hidden_act"), spellings("silu", "swish")))
    keys.require("hidden_act", "silu");
  if (!keys.has_default("swiglu_limit")) return Activation::kSilu;
  keys.require("swiglu_limit", 7);
  return Activation::kClampedSilu;
}

}  // namespace

void read_feed_forward(ConfigKeys& keys, ModelConfig& config) {
  keys.require("mlp_bias", false);
  config.activation = read_activation(keys);
  if (config.family->expert_width_key.empty()) {
    std::ranges::fill(config.layers, LayerConfig{false, keys.count("intermediate_size", 1, kMaxWidth)});
  } else {
    read_experts(keys, config);
  }
}

}  // namespace cobatch
