#include "engine/model/presets.h"

namespace cobatch {
namespace {

constexpr std::string_view kNarrowAttention =
    R"({"vocab_size": 256, "hidden_size": 64, "num_attention_heads": 4,
  "num_key_value_heads": 2, "head_dim": 16, "intermediate_size": 32})";
constexpr std::string_view kNarrowExperts =
    R"({"vocab_size": 256, "hidden_size": 64, "num_attention_heads": 4,
  "num_key_value_heads": 2, "head_dim": 16, "intermediate_size": 128, "moe_intermediate_size": 32})";
constexpr std::string_view kNarrowLatents =
    R"({"vocab_size": 256, "hidden_size": 64, "num_attention_heads": 4,
  "q_lora_rank": 32, "kv_lora_rank": 32, "qk_nope_head_dim": 16, "qk_rope_head_dim": 8, "v_head_dim": 16,
  "intermediate_size": 128, "moe_intermediate_size": 32, "quantization_config": null})";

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

    {"mixtral",
     R"({"model_type": "mixtral", "vocab_size": 32000, "hidden_size": 4096, "num_hidden_layers": 32,
      "num_attention_heads": 32, "intermediate_size": 14336, "num_local_experts": 8, "num_experts_per_tok": 2,
      "max_position_embeddings": 32768})",
     kNarrowAttention},
    {"qwen3-30b-a3b", R"({"model_type": "qwen3_moe", "vocab_size": 151936, "hidden_size": 2048,
      "num_hidden_layers": 48, "num_attention_heads": 32, "head_dim": 128, "num_experts": 128,
      "num_experts_per_tok": 8, "moe_intermediate_size": 768, "norm_topk_prob": true, "rope_theta": 1e6,
      "max_position_embeddings": 40960})",
     kNarrowExperts},
    {"olmoe", R"({"model_type": "olmoe", "vocab_size": 50304, "hidden_size": 2048, "num_hidden_layers": 16,
      "num_attention_heads": 16, "intermediate_size": 1024, "num_experts": 64, "num_experts_per_tok": 8})",
     kNarrowAttention},
    {"deepseek-v3", R"({"model_type": "deepseek_v3", "vocab_size": 129280, "hidden_size": 7168,
      "num_hidden_layers": 61, "num_attention_heads": 128, "n_routed_experts": 256, "num_experts_per_tok": 8,
      "moe_intermediate_size": 2048, "max_position_embeddings": 163840,
      "rope_scaling": {"type": "yarn", "factor": 40, "original_max_position_embeddings": 4096, "mscale": 1,
                       "mscale_all_dim": 1},
      "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}})",
     kNarrowLatents},
    {"kimi-k2",
     R"({"model_type": "kimi_k2", "vocab_size": 163840, "hidden_size": 7168, "num_hidden_layers": 61,
      "num_attention_heads": 64, "n_routed_experts": 384, "num_experts_per_tok": 8, "n_group": 1,
      "topk_group": 1, "routed_scaling_factor": 2.827, "first_k_dense_replace": 1,
      "moe_intermediate_size": 2048, "max_position_embeddings": 131072, "rope_theta": 50000,
      "rope_scaling": {"type": "yarn", "factor": 32, "original_max_position_embeddings": 4096, "mscale": 1,
                       "mscale_all_dim": 1, "beta_fast": 1},
      "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}})",
     kNarrowLatents},
    {"llama-4-maverick", R"({"model_type": "llama4_text", "vocab_size": 202048, "hidden_size": 5120,
      "num_hidden_layers": 48, "num_attention_heads": 40, "num_local_experts": 128, "num_experts_per_tok": 1,
      "intermediate_size": 8192, "interleave_moe_layer_step": 2, "use_qk_norm": false,
      "max_position_embeddings": 1048576})",
     R"({"vocab_size": 256, "hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2,
      "head_dim": 16, "intermediate_size": 32, "intermediate_size_mlp": 64})"},
    {"gpt-oss-120b", R"({"model_type": "gpt_oss", "vocab_size": 201088, "hidden_size": 2880,
      "num_hidden_layers": 36, "num_attention_heads": 64, "num_local_experts": 128, "num_experts_per_tok": 4,
      "intermediate_size": 2880, "quantization_config": {"quant_method": "mxfp4"}})",
     kNarrowAttention},
    {"gemma-4-26b-a4b", R"({"model_type": "gemma4_text", "vocab_size": 262144, "hidden_size": 2816,
      "num_hidden_layers": 30, "num_attention_heads": 16, "num_key_value_heads": 8, "attention_k_eq_v": true,
      "num_global_key_value_heads": 2, "sliding_window": 1024, "enable_moe_block": true, "num_experts": 128,
      "top_k_experts": 8, "moe_intermediate_size": 704, "intermediate_size": 2112,
      "hidden_size_per_layer_input": 0, "final_logit_softcapping": 30, "max_position_embeddings": 262144})",
     R"({"vocab_size": 256, "hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2,
      "head_dim": 16, "global_head_dim": 32, "num_global_key_value_heads": 1, "intermediate_size": 96,
      "moe_intermediate_size": 32})"},
    // Only the routing is Kimi K3's. Its linear attention and its latent experts are not built.
    {"kimi-k3-routing",
     R"({"model_type": "dots1", "vocab_size": 256, "hidden_size": 64, "num_hidden_layers": 93,
      "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "max_position_embeddings": 32768,
      "n_routed_experts": 896, "num_experts_per_tok": 16, "n_shared_experts": 2, "norm_topk_prob": true,
      "first_k_dense_replace": 1, "intermediate_size": 128, "moe_intermediate_size": 32})"},
};

}  // namespace

std::span<const Preset> presets() { return kPresets; }

std::vector<std::string_view> preset_names() {
  std::vector<std::string_view> names;
  for (const Preset& preset : kPresets) names.push_back(preset.name);
  return names;
}

}  // namespace cobatch
