#include "engine/model/assemble.h"

#include <fmt/core.h>

#include <cmath>

namespace cobatch {
namespace {

class LayerAssembler {
 public:
  LayerAssembler(const ModelConfig& config, Tensors& tensors, size_t index)
      : config_(config),
        tensors_(tensors),
        index_(index),
        prefix_(layer_prefix(config, index)),
        block_(prefix_ + "self_attn.") {}

  Layer assemble() {
    layer_.attention_norm = norm("input_layernorm");
    if (config_.latent) {
      add_latent_attention(*config_.latent);
    } else {
      add_attention(config_.attention(index_));
    }
    const bool sandwich = config_.family->sandwich;
    layer_.ffn_norm = norm(sandwich ? "pre_feedforward_layernorm" : "post_attention_layernorm");
    if (config_.layers[index_].has_experts) add_experts();
    add_mlp(config_.layers[index_]);
    if (sandwich) add_sandwich();
    return std::move(layer_);
  }

 private:
  Resident norm(const std::string& name) { return tensors_.norm(prefix_ + name, config_.hidden); }
  Resident weightless(size_t size) { return tensors_.keep(std::vector(size, 1.0F)); }
  Mirrored mirrored(const TensorSpec& spec) {
    Mirrored table{tensors_.values(spec), {}};
    table.resident = tensors_.keep(table.host);
    return table;
  }

  // Heads that end in `turned` elements for rope. Its kernel pairs the two halves of those, so where the
  // stored pairs are adjacent, the even rows go first. Queries and keys move alike, so their product holds.
  Tensors::Part heads(const std::string& name, size_t count, size_t size, size_t turned) const {
    if (!config_.adjacent_pairs) return {block_ + name, count * size};
    return {block_ + name, count * size, [size, turned](size_t row) {
              if (row % size < size - turned) return row;
              const size_t element = row % size - (size - turned);
              return row - element + element % (turned / 2) * 2 + element / (turned / 2);
            }};
  }

  void add_attention(const AttentionConfig& kind) {
    const size_t size = kind.head_dim;
    std::vector<Tensors::Part> parts{heads("q_proj", config_.heads, size, size),
                                     heads("k_proj", kind.kv_heads, size, size)};
    if (!kind.values_from_keys) parts.push_back({block_ + "v_proj", kind.kv_width()});
    layer_.qkv = tensors_.linear(parts, config_.hidden, config_.qkv_bias);
    layer_.attention_out =
        tensors_.linear({{block_ + "o_proj", config_.hidden}}, config_.heads * size, config_.output_bias);
    if (config_.family->sinks)
      layer_.sinks = tensors_.keep(tensors_.values({block_ + "sinks", {config_.heads}, Role::kNorm}));
    if (config_.family->sandwich) layer_.value_norm = weightless(size);
    if (kind.qk_norm == QkNorm::kNone) return;
    const bool whole = kind.qk_norm == QkNorm::kWhole;
    const bool weighted = kind.qk_norm != QkNorm::kAfterRope;
    layer_.query_norm =
        weighted ? tensors_.norm(block_ + "q_norm", whole ? parts[0].outputs : size) : weightless(size);
    layer_.key_norm =
        weighted ? tensors_.norm(block_ + "k_norm", whole ? parts[1].outputs : size) : weightless(size);
  }

  void add_latent_attention(const LatentConfig& latent) {
    const size_t turned = config_.global.head_dim;
    std::vector<Tensors::Part> parts{heads("kv_a_proj_with_mqa", 1, latent.rank + turned, turned)};
    const bool low_rank = latent.query_rank > 0;
    if (low_rank) {
      parts.insert(parts.begin(), {block_ + "q_a_proj", latent.query_rank});
      layer_.query_norm = tensors_.norm(block_ + "q_a_layernorm", latent.query_rank);
    }
    layer_.qkv = tensors_.linear(parts, config_.hidden);
    layer_.key_norm = tensors_.norm(block_ + "kv_a_layernorm", latent.rank);
    layer_.query_up = tensors_.linear(
        {heads(low_rank ? "q_b_proj" : "q_proj", config_.heads, latent.still_dim + turned, turned)},
        low_rank ? latent.query_rank : config_.hidden);
    tensors_.split_latent(block_ + "kv_b_proj", layer_);
    layer_.attention_out =
        tensors_.linear({{block_ + "o_proj", config_.hidden}}, config_.heads * latent.value_dim);
  }

  void add_experts() {
    const std::string router = prefix_ + std::string(config_.family->names.router);
    layer_.router = tensors_.linear({{router, config_.experts}}, config_.hidden,
                                    config_.family->biased_experts, Role::kRouter);
    if (config_.router_bias)
      layer_.router_bias =
          mirrored({router + ".e_score_correction_bias", {config_.experts}, Role::kRouterBias});
    std::vector<uint32_t> all(config_.upcycled ? 1 : config_.experts);
    std::iota(all.begin(), all.end(), 0U);
    layer_.experts = tensors_.experts(prefix_, index_, all);
  }

  void add_mlp(const LayerConfig& shape) {
    if (shape.mlp_width == 0) return;
    const ExpertNames& names = config_.family->names;
    const std::string block = fmt::format("{}{}.", prefix_, shape.has_experts ? names.shared : names.dense);
    layer_.mlp = {
        tensors_.linear({{block + "gate_proj", shape.mlp_width}, {block + "up_proj", shape.mlp_width}},
                        config_.hidden),
        tensors_.linear({{block + "down_proj", config_.hidden}}, shape.mlp_width)};
    if (shape.has_experts && !names.shared_gate.empty())
      layer_.shared_gate = tensors_.linear({{prefix_ + std::string(names.shared_gate), 1}}, config_.hidden);
  }

  void add_sandwich() {
    layer_.attention_post_norm = norm("post_attention_layernorm");
    std::vector<float> router_weights =
        tensors_.values({prefix_ + "router.scale", {config_.hidden}, Role::kRouterNorm});
    for (float& weight : router_weights) weight /= std::sqrt(static_cast<float>(config_.hidden));
    layer_.router_norm = tensors_.keep(router_weights);
    layer_.expert_scales = mirrored({prefix_ + "router.per_expert_scale", {config_.experts}, Role::kNorm});
    layer_.expert_norm = norm("pre_feedforward_layernorm_2");
    layer_.mlp_post_norm = norm("post_feedforward_layernorm_1");
    layer_.combine_norm = norm("post_feedforward_layernorm_2");
    layer_.ffn_post_norm = norm("post_feedforward_layernorm");
    for (const float scale : tensors_.values({prefix_ + "layer_scalar", {1}, Role::kNorm}))
      layer_.scale = scale;
  }

  const ModelConfig& config_;
  Tensors& tensors_;
  size_t index_;
  std::string prefix_;
  std::string block_;
  Layer layer_;
};

}  // namespace

std::string layer_prefix(const ModelConfig& config, size_t layer) {
  return fmt::format("{}layers.{}.", config.wrapper.body, layer);
}

Model assemble(const ModelConfig& config, Tensors& tensors) {
  const std::string body(config.wrapper.body);
  Model model;
  model.config = config;
  model.embedding =
      tensors.join({{body + "embed_tokens", config.vocab}}, config.hidden, Role::kEmbedding, false);
  for (size_t index = 0; index < config.layers.size(); ++index)
    model.layers.push_back(LayerAssembler(config, tensors, index).assemble());
  model.final_norm =
      tensors.norm(body + "norm", config.hidden, config.tied_head ? Role::kTiedNorm : Role::kNorm);
  if (!config.tied_head)
    model.untied_head =
        tensors.join({{std::string(config.wrapper.head), config.vocab}}, config.hidden, Role::kMatrix, false);
  return model;
}

}  // namespace cobatch
