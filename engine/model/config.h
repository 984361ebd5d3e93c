#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/kernels/attention_rule.h"
#include "engine/kernels/kv_pages.h"
#include "engine/kernels/weight_format.h"
#include "engine/model/family.h"
#include "engine/model/rope.h"
#include "engine/numerics/pointwise.h"
#include "engine/routing/rule.h"

namespace cobatch {

struct LayerConfig {
  bool has_experts = false;
  size_t mlp_width = 0;  // of the dense block, or of the shared expert beside the routed ones; 0 for none
  bool local = false;    // which of the two kinds of attention it has
};

struct AttentionConfig {
  size_t kv_heads = 0;
  size_t head_dim = 0;  // under latent attention, of the part that rope turns
  RopeConfig rope;
  Sight sight;
  QkNorm qk_norm = QkNorm::kNone;
  bool values_from_keys = false;  // there is no product for the values

  size_t kv_width() const { return kv_heads * head_dim; }
};

// All heads read one latent of each token, and one turned key.
struct LatentConfig {
  static constexpr float kNormEpsilon = 1e-6F;

  size_t query_rank = 0;  // 0 if the queries have no latent of their own
  size_t rank = 0;
  size_t still_dim = 0;  // of the part of a head that rope leaves alone
  size_t value_dim = 0;
};

// How the published weights are stored. MXFP4 is for the routed experts, and FP8 for all products of the
// layers.
struct Quantisation {
  WeightFormat format;
  size_t block_outputs = 1;  // that share a scale
};

struct ModelConfig {
  const Family* family = nullptr;
  Wrapper wrapper;
  size_t vocab = 0;
  size_t hidden = 0;
  size_t max_positions = 0;
  bool tied_head = false;
  float norm_epsilon = 0.0F;
  Activation activation = Activation::kSilu;
  std::vector<LayerConfig> layers;
  size_t stored_layers = 0;  // in a checkpoint, which may have more than are run
  Quantisation quantisation;
  std::vector<Token> end_tokens;

  size_t heads = 0;
  AttentionConfig global;
  AttentionConfig local;
  std::optional<LatentConfig> latent;
  bool qkv_bias = false;
  bool output_bias = false;
  bool adjacent_pairs = false;  // rope turns elements 2i and 2i + 1 of the stored weights

  size_t experts = 0;
  size_t expert_width = 0;
  Gate gate;
  bool router_bias = false;  // it steers the choice, and enters no weight
  bool upcycled = false;     // all experts are the dense block of the checkpoint

  float embedding_scale = 1.0F;
  float attention_scale = 1.0F;
  float residual_scale = 1.0F;
  float logit_divisor = 1.0F;
  float logit_cap = 0.0F;  // 0 for none

  const AttentionConfig& attention(size_t layer) const { return layers[layer].local ? local : global; }
  KvShape cache_shape(size_t layer, size_t page_size = 1) const {
    if (latent) return {1, latent->rank + global.head_dim, page_size, latent->rank};
    return {attention(layer).kv_heads, attention(layer).head_dim, page_size};
  }
  size_t expert_layers() const { return std::ranges::count_if(layers, &LayerConfig::has_experts); }
  bool has_experts() const { return expert_layers() > 0; }
};

// What a user changes about a model.
struct ModelChanges {
  struct Upcycling {
    size_t experts = 8;
    size_t top_k = 2;

    auto operator<=>(const Upcycling&) const = default;
  };

  std::map<std::string, std::string> settings{};  // keys of config.json, with values as JSON
  std::optional<size_t> layers{};                 // only the first so many
  std::optional<Upcycling> upcycling{};
  bool full_size = false;  // a preset has the published widths

  auto operator<=>(const ModelChanges&) const = default;
};

// Reads a Hugging Face config.json. A setting that the engine cannot honour is an InputError.
ModelConfig parse_config(std::string_view text, const std::string& origin, const ModelChanges& changes = {});

}  // namespace cobatch
