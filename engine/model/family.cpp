#include "engine/model/family.h"

namespace cobatch {
namespace {

constexpr Family kFamilies[] = {
    {.model_type = "llama",
     .architecture = "LlamaForCausalLM",
     .defaults = R"({"max_position_embeddings": 2048, "attention_bias": false})"},
    {.model_type = "qwen3",
     .architecture = "Qwen3ForCausalLM",
     .defaults = R"({"num_key_value_heads": 32, "head_dim": 128, "attention_bias": false,
                     "use_sliding_window": false})",
     .qk_norm = QkNorm::kPerHead},
    {.model_type = "mixtral",
     .architecture = "MixtralForCausalLM",
     .defaults = R"({"num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
                     "rope_theta": 1e6})",
     .expert_width_key = "intermediate_size",
     .always_normalises = true,
     .names = {"block_sparse_moe.gate", "block_sparse_moe.experts", "w1", "w3", "w2"}},
    {.model_type = "qwen2_moe",
     .architecture = "Qwen2MoeForCausalLM",
     .defaults = R"({"num_key_value_heads": 16, "qkv_bias": true, "use_sliding_window": false,
                     "norm_topk_prob": false, "decoder_sparse_step": 1, "mlp_only_layers": [],
                     "intermediate_size": 5632, "shared_expert_intermediate_size": 5632})",
     .expert_width_key = "moe_intermediate_size",
     .names = {.shared = "mlp.shared_expert", .shared_gate = "mlp.shared_expert_gate"}},
    {.model_type = "qwen3_moe",
     .architecture = "Qwen3MoeForCausalLM",
     .defaults = R"({"num_key_value_heads": 4, "attention_bias": false, "use_sliding_window": false,
                     "norm_topk_prob": false, "decoder_sparse_step": 1, "mlp_only_layers": [],
                     "intermediate_size": 6144})",
     .qk_norm = QkNorm::kPerHead,
     .expert_width_key = "moe_intermediate_size"},
    {.model_type = "dots1",  // DeepSeek-V3's experts on Qwen3's attention
     .architecture = "Dots1ForCausalLM",
     .defaults = R"({"num_key_value_heads": 32, "max_position_embeddings": 2048, "attention_bias": false,
                     "norm_topk_prob": false, "n_group": 1, "topk_group": 1, "routed_scaling_factor": 1,
                     "first_k_dense_replace": 0, "intermediate_size": 10944})",
     .qk_norm = QkNorm::kPerHead,
     .expert_width_key = "moe_intermediate_size"},
    {.model_type = "olmoe",
     .architecture = "OlmoeForCausalLM",
     .defaults = R"({"max_position_embeddings": 4096, "rms_norm_eps": 1e-5, "attention_bias": false,
                     "norm_topk_prob": false})",
     .qk_norm = QkNorm::kWhole,
     .expert_width_key = "intermediate_size"},
    {.model_type = "granitemoe",
     .architecture = "GraniteMoeForCausalLM",
     .defaults = R"({"max_position_embeddings": 2048, "attention_bias": false, "embedding_multiplier": 1,
                     "attention_multiplier": 1, "residual_multiplier": 1, "logits_scaling": 1})",
     .expert_width_key = "intermediate_size",
     .always_normalises = true,
     .names = {"block_sparse_moe.router.layer", "block_sparse_moe", "", "input_linear", "output_linear",
               true}},
};

}  // namespace

std::span<const Family> families() { return kFamilies; }

}  // namespace cobatch
