#include "engine/model/presets.h"

namespace cobatch {
namespace {

constexpr Preset kPresets[] = {
    // Four experts per token, as a sum of two cannot reveal an order.
    {"tiny", R"({"model_type": "qwen3_moe", "vocab_size": 256, "hidden_size": 64, "num_hidden_layers": 2,
      "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "num_experts": 16,
      "num_experts_per_tok": 4, "moe_intermediate_size": 32, "norm_topk_prob": true})"},
    // The same attention, and as many active parameters.
    {"tiny-dense", R"({"model_type": "qwen3", "vocab_size": 256, "hidden_size": 64, "num_hidden_layers": 2,
      "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "intermediate_size": 128})"},
    // DeepSeek-V3's gate: sigmoid scores, a correction bias, 2 of 4 groups, and a shared expert.
    {"tiny-sigmoid", R"({"model_type": "dots1", "vocab_size": 256, "hidden_size": 64, "num_hidden_layers": 2,
      "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "max_position_embeddings": 32768,
      "n_routed_experts": 16, "num_experts_per_tok": 4, "moe_intermediate_size": 32, "norm_topk_prob": true,
      "n_group": 4, "topk_group": 2, "n_shared_experts": 1, "routed_scaling_factor": 2.5})"},
};

}  // namespace

std::span<const Preset> presets() { return kPresets; }

std::vector<std::string_view> preset_names() {
  std::vector<std::string_view> names;
  for (const Preset& preset : kPresets) names.push_back(preset.name);
  return names;
}

}  // namespace cobatch
