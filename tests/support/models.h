#pragma once

#include <string_view>

#include "engine/model/source.h"

namespace cobatch {

// Odd sizes, sums longer than one block, biases, a shared expert and a dense layer.
constexpr std::string_view kOddModel = R"({"model_type": "qwen2_moe", "vocab_size": 131, "hidden_size": 259,
  "num_hidden_layers": 2, "num_attention_heads": 3, "num_key_value_heads": 1, "head_dim": 10, "num_experts": 5,
  "num_experts_per_tok": 3, "moe_intermediate_size": 17, "shared_expert_intermediate_size": 9,
  "intermediate_size": 261, "mlp_only_layers": [0]})";

// Narrow enough to run past one block of keys quickly.
constexpr std::string_view kNarrowModel = R"({"model_type": "olmoe", "vocab_size": 50, "hidden_size": 12,
  "num_hidden_layers": 1, "num_attention_heads": 2, "num_experts": 4, "num_experts_per_tok": 3,
  "intermediate_size": 5, "tie_word_embeddings": true})";

// A few layers of a preset with each kind of attention and each weight format. Windows and chunks are cut
// short.
inline ModelSource small_family(std::string_view name) {
  if (name == "latent")
    return open_preset("deepseek-v3", 1, {{{"first_k_dense_replace", "1"}, {"n_routed_experts", "32"}}, 2});
  if (name == "fp8") {
    return open_preset(
        "kimi-k2", 1,
        {{{"q_lora_rank", "null"},
          {"n_routed_experts", "9"},
          {"quantization_config", R"({"quant_method": "fp8", "weight_block_size": [32, 32]})"}},
         2});
  }
  if (name == "mxfp4")
    return open_preset("gpt-oss-120b", 1, {{{"sliding_window", "3"}, {"num_local_experts", "6"}}, 2});
  if (name == "chunks") {
    return open_preset("llama-4-maverick", 1,
                       {{{"attention_chunk_size", "4"},
                         {"floor_scale", "3"},
                         {"use_qk_norm", "true"},
                         {"no_rope_layer_interval", "2"},
                         {"num_local_experts", "5"}},
                        2});
  }
  if (name == "upcycled") return open_preset("tiny-dense", 1, {.upcycling = ModelChanges::Upcycling{6, 3}});
  return open_preset("gemma-4-26b-a4b", 1,
                     {{{"sliding_window", "3"}, {"num_hidden_layers", "2"}, {"num_experts", "9"}}});
}
constexpr auto kSmallFamilies = spellings("latent", "fp8", "mxfp4", "chunks", "sandwich", "upcycled");

}  // namespace cobatch
