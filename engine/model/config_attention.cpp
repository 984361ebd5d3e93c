#include <fmt/core.h>

#include <cmath>

#include "engine/model/config_sections.h"

namespace cobatch {
namespace {

using nlohmann::json;

void read_yarn(ConfigKeys& keys, RopeConfig& rope, ModelConfig& config) {
  keys.set_defaults(
      {{"beta_fast", 32}, {"beta_slow", 1}, {"truncate", true}, {"mscale", 0}, {"mscale_all_dim", 0}});
  rope.low_turns = keys.number("beta_slow", 1e-6, 1e6);
  rope.high_turns = keys.number("beta_fast", rope.low_turns, 1e6);
  rope.whole_ramp_ends = keys.flag("truncate");
  const auto gain = [&](float weight) { return 1.0F + 0.1F * weight * math::log(rope.factor); };
  const float own = keys.number("mscale", 0, 1e3);
  const float of_scores = keys.number("mscale_all_dim", 0, 1e3);
  rope.amplitude = own > 0 && of_scores > 0 ? gain(own) / gain(of_scores) : gain(1.0F);
  if (keys.has("attention_factor")) rope.amplitude = keys.number("attention_factor", 1e-6, 1e6);
  if (config.latent) config.attention_scale *= gain(of_scores) * gain(of_scores);
}

RopeConfig read_rope(ConfigKeys keys, float usual_theta, ModelConfig& config) {
  keys.set_defaults({{"rope_theta", usual_theta}, {"type", "default"}});
  keys.set_defaults({{"rope_type", keys.text("type")}});
  const std::string type = keys.text("rope_type");
  const auto scaling = find_name(type, enum_names(RopeScaling{}));
  if (!scaling) {
    keys.fail(
        keys.gives("rope_type") ? "rope_type" : "type",
        fmt::format("is the unsupported rope '{}'; {}", type, suggest(type, enum_names(RopeScaling{}))));
  }
  RopeConfig rope{.theta = keys.number("rope_theta", 1, 1e30), .scaling = static_cast<RopeScaling>(*scaling)};
  if (rope.scaling == RopeScaling::kProportional) {
    keys.set_defaults({{"factor", 1}, {"partial_rotary_factor", 1}});
    rope.turned_share = keys.number("partial_rotary_factor", 0, 1);
  } else {
    keys.require("partial_rotary_factor", 1);
  }
  if (rope.scaling != RopeScaling::kDefault) rope.factor = keys.number("factor", 1, 1e6);
  if (rope.scaling == RopeScaling::kLlama3 || rope.scaling == RopeScaling::kYarn)
    rope.original_context = keys.number("original_max_position_embeddings", 1, kMaxPositions);
  if (rope.scaling == RopeScaling::kLlama3) {
    rope.low_turns = keys.number("low_freq_factor", 1e-6, 1e6);
    rope.high_turns = keys.number("high_freq_factor", rope.low_turns, 1e6);
  }
  if (rope.scaling == RopeScaling::kYarn) read_yarn(keys, rope, config);
  keys.refuse_unread([](const std::string&) { return false; });
  return rope;
}

// transformers 5 writes rope_parameters; earlier versions wrote rope_theta and rope_scaling.
void read_ropes(ConfigKeys& keys, ModelConfig& config) {
  const bool old_style = keys.has("rope_scaling");
  if (keys.gives("rope_parameters") && old_style) keys.require("rope_scaling", keys.find("rope_parameters"));
  ConfigKeys ropes = keys.object(old_style ? "rope_scaling" : "rope_parameters");
  const float theta = keys.number("rope_theta", 1, 1e30);
  keys.require("partial_rotary_factor", 1);
  if (!keys.has_default("global_head_dim")) {
    config.global.rope = config.local.rope = read_rope(ropes, theta, config);
    return;
  }
  for (const auto& [key, kind] :
       {std::pair{"full_attention", &config.global}, {"sliding_attention", &config.local}}) {
    if (!ropes.has(key)) ropes.fail(key, "is missing from the rope's settings");
    kind->rope = read_rope(ropes.object(key), theta, config);
  }
  ropes.refuse_unread([](const std::string&) { return false; });
}

size_t read_head_dim(ConfigKeys& keys, const std::string& key, size_t usual) {
  const size_t size = keys.has(key) ? keys.count(key, 2, kMaxHeadDim) : usual;
  if (size % 2 != 0 || size == 0 || size > kMaxHeadDim)
    keys.fail(key, fmt::format("is {}; attention needs an even size from 2 to {}", size, kMaxHeadDim));
  return size;
}

size_t read_kv_heads(ConfigKeys& keys, const std::string& key, size_t heads, size_t usual) {
  const size_t count = keys.has(key) ? keys.count(key, 1, kMaxHeads) : usual;
  if (heads % count != 0)
    keys.fail(key, fmt::format("is {}, which does not divide the {} attention heads", count, heads));
  return count;
}

// Returns the size of a head before the absorption.
size_t read_latent(ConfigKeys& keys, ModelConfig& config) {
  const LatentConfig latent{keys.has("q_lora_rank") ? keys.count("q_lora_rank", 1, kMaxWidth) : 0,
                            read_head_dim(keys, "kv_lora_rank", 0),
                            keys.count("qk_nope_head_dim", 1, kMaxHeadDim),
                            keys.count("v_head_dim", 1, kMaxHeadDim)};
  config.latent = latent;
  config.global.kv_heads = 1;
  config.global.head_dim = read_head_dim(keys, "qk_rope_head_dim", 0);
  config.adjacent_pairs = keys.flag("rope_interleave");
  keys.require("num_key_value_heads", config.heads);
  keys.require("attention_bias", false);
  keys.require("head_dim", config.global.head_dim);
  keys.require("qk_head_dim", latent.still_dim + config.global.head_dim);
  return latent.still_dim + config.global.head_dim;
}

void read_layer_types(ConfigKeys& keys, ModelConfig& config, const char* local_type) {
  const json& types = keys.find("layer_types");
  if (types.is_null()) return;
  if (!types.is_array() || types.size() != config.layers.size())
    keys.fail("layer_types", fmt::format("must list all {} layers", config.layers.size()));
  for (size_t layer = 0; layer < types.size(); ++layer) {
    config.layers[layer].local = types[layer] != "full_attention";
    if (config.layers[layer].local && (local_type == nullptr || types[layer] != local_type))
      keys.fail("layer_types", fmt::format("has {:.60}, which is not supported here", types[layer].dump()));
  }
}

void set_global_period(ModelConfig& config, size_t period) {
  for (size_t layer = 0; layer < config.layers.size(); ++layer)
    config.layers[layer].local = (layer + 1) % period != 0;
}

void refuse_window(ConfigKeys& keys, ModelConfig& config) {
  read_layer_types(keys, config, nullptr);
  const bool window_on = !keys.has_default("use_sliding_window") || keys.flag("use_sliding_window");
  if (keys.has_default("use_sliding_window")) keys.require("use_sliding_window", false);
  if (keys.has("sliding_window") && window_on &&
      keys.count("sliding_window", 0, SIZE_MAX) < config.max_positions) {
    keys.fail("sliding_window",
              "is shorter than the context, and windowed attention is not supported for this architecture");
  }
}

// Llama 4's: most layers have rope and see one chunk; the others see all keys, and have a temperature
// instead.
void read_chunks(ConfigKeys& keys, ModelConfig& config) {
  set_global_period(config, keys.count("no_rope_layer_interval", 1, kMaxLayers));
  const std::vector<size_t> has_rope = keys.counts("no_rope_layers", 1);
  if (!has_rope.empty() && has_rope.size() < config.layers.size())
    keys.fail("no_rope_layers", fmt::format("must list all {} layers", config.layers.size()));
  json types;
  for (size_t layer = 0; layer < config.layers.size(); ++layer) {
    if (!has_rope.empty()) config.layers[layer].local = has_rope[layer] == 1;
    types.push_back(config.layers[layer].local ? "chunked_attention" : "full_attention");
  }
  keys.require("layer_types", types);
  config.adjacent_pairs = true;
  if (keys.has("attention_chunk_size"))
    config.local.sight.chunk = keys.count("attention_chunk_size", 1, kMaxPositions);
  if (keys.flag("use_qk_norm")) config.local.qk_norm = QkNorm::kAfterRope;

  const float growth = keys.number("attn_scale", 0, 1e3);
  const json& tuning = keys.find("attn_temperature_tuning");  // the first release has a number here
  const bool tuned = tuning.is_number() ? tuning != 0 : keys.flag("attn_temperature_tuning");
  config.global.rope = {.turned_share = 0,
                        .growth = tuned ? growth : 0,
                        .growth_step = keys.count("floor_scale", 1, kMaxPositions)};
}

// Gemma 4's global layers have heads of their own. transformers 5.17 saves those layer by layer.
void read_global_heads(ConfigKeys& keys, ModelConfig& config) {
  AttentionConfig& global = config.global;
  config.layers.back().local = false;  // transformers overrules the list
  config.attention_scale = 1.0F;
  global.values_from_keys = keys.flag("attention_k_eq_v");
  global.head_dim = read_head_dim(keys, "global_head_dim", 0);
  const size_t kv_heads = read_kv_heads(keys, "num_global_key_value_heads", config.heads, global.kv_heads);
  if (global.values_from_keys) global.kv_heads = kv_heads;
  if (!keys.has("per_layer_config")) return;

  const json& listed = keys.find("per_layer_config");
  const json last = listed.is_object() && !listed.empty() ? listed.back() : json::object();
  std::set<size_t> layers;
  for (const auto& [name, own] : listed.items())
    layers.insert(own == last ? std::strtoul(name.c_str(), nullptr, 10) : SIZE_MAX);
  for (size_t layer = 0; layer < config.layers.size(); ++layer) {
    if (!config.layers[layer].local && layers.erase(layer) == 0) layers.insert(SIZE_MAX);
  }
  if (!layers.empty() || !last.is_object())
    keys.fail("per_layer_config", "must give the global layers, and no others, the same heads");
  ConfigKeys own = keys.nested(last);
  global.head_dim = read_head_dim(own, "head_dim", config.local.head_dim);
  global.kv_heads = read_kv_heads(own, "num_key_value_heads", config.heads, config.local.kv_heads);
  own.refuse_unread([](const std::string&) { return false; });
}

}  // namespace

void read_attention(ConfigKeys& keys, ModelConfig& config) {
  config.heads = keys.count("num_attention_heads", 1, kMaxHeads);
  size_t head_dim = 0;
  if (keys.has_default("kv_lora_rank")) {
    head_dim = read_latent(keys, config);
  } else {
    config.global.kv_heads = read_kv_heads(keys, "num_key_value_heads", config.heads, config.heads);
    config.global.head_dim = head_dim = read_head_dim(keys, "head_dim", config.hidden / config.heads);
  }
  config.global.qk_norm = config.family->qk_norm;
  config.local = config.global;
  config.attention_scale = static_cast<float>(1 / std::sqrt(static_cast<double>(head_dim)));
  if (keys.has_default("attention_bias")) {
    config.output_bias = keys.flag("attention_bias");
  } else {
    keys.require("attention_bias", false);
  }
  config.qkv_bias = keys.has_default("qkv_bias") ? keys.flag("qkv_bias") : config.output_bias;
  keys.require("clip_qkv", nullptr);
  keys.require("rope_interleaved", false);
  read_ropes(keys, config);

  if (keys.has_default("attention_chunk_size")) {
    read_chunks(keys, config);
  } else if (keys.has_default("sliding_window")) {
    set_global_period(config, config.family->global_period);
    read_layer_types(keys, config, "sliding_attention");
    config.local.sight.window = keys.count("sliding_window", 1, kMaxPositions);
  } else {
    refuse_window(keys, config);
  }
  if (keys.has_default("global_head_dim")) read_global_heads(keys, config);
}

}  // namespace cobatch
