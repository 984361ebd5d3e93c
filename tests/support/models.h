#pragma once

#include <string_view>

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

}  // namespace cobatch
