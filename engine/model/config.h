#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "engine/model/family.h"
#include "engine/model/rope.h"
#include "engine/routing/rule.h"

namespace cobatch {

struct LayerConfig {
  bool has_experts = false;
  size_t mlp_width = 0;  // of the dense block, or of the shared expert beside the routed ones; 0 for none
};

struct ModelConfig {
  const Family* family = nullptr;
  size_t vocab = 0;
  size_t hidden = 0;
  size_t max_positions = 0;
  bool tied_head = false;
  float norm_epsilon = 0.0F;
  std::vector<LayerConfig> layers;

  size_t heads = 0;
  size_t kv_heads = 0;
  size_t head_dim = 0;
  bool qkv_bias = false;
  bool output_bias = false;
  RopeConfig rope;

  size_t experts = 0;
  size_t expert_width = 0;
  Gate gate;
  bool router_bias = false;  // it steers the choice, and enters no weight

  float embedding_scale = 1.0F;
  float attention_scale = 1.0F;
  float residual_scale = 1.0F;
  float logit_divisor = 1.0F;

  size_t query_width() const { return heads * head_dim; }
  size_t kv_width() const { return kv_heads * head_dim; }
  bool has_experts() const { return std::ranges::any_of(layers, &LayerConfig::has_experts); }
};

// Reads a Hugging Face config.json. A setting that the engine cannot honour is an InputError.
ModelConfig parse_config(std::string_view text, const std::string& origin);

}  // namespace cobatch
