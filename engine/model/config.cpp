#include "engine/model/config.h"

#include <fnmatch.h>

#include <cmath>

#include "engine/base/error.h"
#include "engine/base/json_file.h"
#include "engine/model/config_keys.h"

namespace cobatch {
namespace {

using nlohmann::json;

// Well above any published model.
constexpr size_t kMaxLayers = 1024;
constexpr size_t kMaxWidth = 262'144;
constexpr size_t kMaxHeads = 1024;
constexpr size_t kMaxHeadDim = 1024;
constexpr size_t kMaxExperts = 16'384;
constexpr size_t kMaxVocab = 4'194'304;
constexpr size_t kMaxPositions = 16'777'216;  // whole numbers up to here are exact in fp32

constexpr std::string_view kCommonDefaults = R"({"max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
  "rope_theta": 10000, "tie_word_embeddings": false})";

// Keys about training, bookkeeping or decoding defaults. None changes the logits of given tokens.
constexpr const char* kHarmlessKeys[] = {"_*",
                                         "*_token_id",
                                         "*dropout*",
                                         "*_version",
                                         "*dtype",
                                         "unsloth_*",
                                         "use_cache",
                                         "initializer_range",
                                         "output_*",
                                         "return_dict*",
                                         "router_aux_loss_coef",
                                         "router_z_loss_coef",
                                         "router_jitter_noise",
                                         "pretraining_tp",
                                         "is_llama_config",
                                         "transformers.js_config",
                                         "gradient_checkpointing",
                                         "attn_implementation",
                                         "tokenizer_class",
                                         "id2label",
                                         "label2id",
                                         "chunk_size_feed_forward",
                                         "max_window_layers",
                                         "max_length",
                                         "max_new_tokens",
                                         "do_sample",
                                         "temperature",
                                         "top_k",
                                         "top_p"};

bool is_harmless(const std::string& key) {
  return std::ranges::any_of(kHarmlessKeys,
                             [&](const char* pattern) { return fnmatch(pattern, key.c_str(), 0) == 0; });
}

const Family& read_family(ConfigKeys& keys) {
  const std::string type = keys.text("model_type");
  std::string supported;
  for (const Family& family : families()) {
    if (find_name(type, {&family.model_type, 1})) {
      keys.require("architectures", json::array({family.architecture}));
      keys.set_defaults(json::parse(kCommonDefaults));
      keys.set_defaults(json::parse(family.defaults));
      return family;
    }
    supported += fmt::format("{}{}", supported.empty() ? "" : ", ", family.model_type);
  }
  keys.fail("model_type",
            fmt::format("names the unsupported architecture '{}'; supported: {}", type, supported));
}

void refuse_unsupported(ConfigKeys& keys, const ModelConfig& config) {
  if (keys.has("quantization_config")) {
    keys.fail("quantization_config", "is not supported: the weights must be bf16, f16 or f32");
  }
  if (keys.has("hidden_act") && !find_name(keys.text("hidden_act"), spellings("silu", "swish"))) {
    keys.require("hidden_act", "silu");
  }
  for (const char* key : {"mlp_bias", "rope_interleaved", "is_encoder_decoder"}) keys.require(key, false);
  keys.require("clip_qkv", nullptr);
  keys.require("partial_rotary_factor", 1);
  keys.require("layer_types", json(config.layers.size(), "full_attention"));

  const bool window_on = !keys.has_default("use_sliding_window") || keys.flag("use_sliding_window");
  if (keys.has_default("use_sliding_window")) keys.require("use_sliding_window", false);
  if (keys.has("sliding_window") && window_on &&
      keys.count("sliding_window", 0, SIZE_MAX) < config.max_positions) {
    keys.fail("sliding_window", "is shorter than the context, and windowed attention is not supported");
  }
}

// transformers 5 writes rope_parameters; earlier versions wrote rope_theta and rope_scaling.
RopeConfig read_rope(ConfigKeys& keys) {
  const bool old_style = keys.has("rope_scaling");
  if (keys.has("rope_parameters") && old_style) keys.require("rope_scaling", keys.find("rope_parameters"));
  ConfigKeys rope = keys.object(old_style ? "rope_scaling" : "rope_parameters");
  rope.set_defaults({{"rope_theta", keys.number("rope_theta", 1, 1e30)}, {"type", "default"}});
  rope.set_defaults({{"rope_type", rope.text("type")}});
  rope.require("partial_rotary_factor", 1);

  RopeConfig config{.theta = rope.number("rope_theta", 1, 1e30)};
  const std::string type = rope.text("rope_type");
  const auto scaling = find_name(type, enum_names(RopeScaling{}));
  if (!scaling) {
    keys.fail(
        old_style ? "rope_scaling" : "rope_parameters",
        fmt::format("has the unsupported type '{}'; {}", type, suggest(type, enum_names(RopeScaling{}))));
  }
  config.scaling = static_cast<RopeScaling>(*scaling);
  if (config.scaling != RopeScaling::kDefault) config.factor = rope.number("factor", 1, 1e6);
  if (config.scaling == RopeScaling::kLlama3) {
    config.original_context = rope.number("original_max_position_embeddings", 1, kMaxPositions);
    config.low_turns = rope.number("low_freq_factor", 1e-6, 1e6);
    config.high_turns = rope.number("high_freq_factor", config.low_turns, 1e6);
  }
  rope.refuse_unread([](const std::string&) { return false; });
  return config;
}

void read_attention(ConfigKeys& keys, ModelConfig& config) {
  config.heads = keys.count("num_attention_heads", 1, kMaxHeads);
  config.kv_heads =
      keys.has("num_key_value_heads") ? keys.count("num_key_value_heads", 1, kMaxHeads) : config.heads;
  if (config.heads % config.kv_heads != 0) {
    keys.fail("num_key_value_heads", fmt::format("is {}, which does not divide the {} attention heads",
                                                 config.kv_heads, config.heads));
  }
  config.head_dim =
      keys.has("head_dim") ? keys.count("head_dim", 2, kMaxHeadDim) : config.hidden / config.heads;
  if (config.head_dim % 2 != 0 || config.head_dim == 0 || config.head_dim > kMaxHeadDim) {
    keys.fail("head_dim",
              fmt::format("is {}; rope needs an even size from 2 to {}", config.head_dim, kMaxHeadDim));
  }
  config.attention_scale = static_cast<float>(1 / std::sqrt(static_cast<double>(config.head_dim)));
  if (keys.has_default("attention_bias")) {
    config.output_bias = keys.flag("attention_bias");
  } else {
    keys.require("attention_bias", false);
  }
  config.qkv_bias = keys.has_default("qkv_bias") ? keys.flag("qkv_bias") : config.output_bias;
  config.rope = read_rope(keys);
}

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

void read_experts(ConfigKeys& keys, ModelConfig& config) {
  const bool grouped = keys.has_default("n_group");
  const std::string count_key = grouped                         ? "n_routed_experts"
                                : keys.has("num_local_experts") ? "num_local_experts"
                                                                : "num_experts";
  config.experts = keys.count(count_key, 1, kMaxExperts);
  keys.require("num_experts", config.experts);
  config.expert_width = keys.count(std::string(config.family->expert_width_key), 1, kMaxWidth);
  config.gate.top_k = keys.count("num_experts_per_tok", 1, config.experts);
  if (config.family->always_normalises || keys.flag("norm_topk_prob")) config.gate.norm = Norm::kBefore;
  const std::string shared = "shared_expert_intermediate_size";
  std::ranges::fill(config.layers,
                    LayerConfig{true, keys.has_default(shared) ? keys.count(shared, 1, kMaxWidth) : 0});
  if (grouped) read_grouped_experts(keys, config);
  if (!keys.has_default("decoder_sparse_step")) return;

  const LayerConfig dense{false, keys.count("intermediate_size", 1, kMaxWidth)};
  const size_t step = keys.count("decoder_sparse_step", 1, kMaxLayers);
  for (size_t layer = 0; layer < config.layers.size(); ++layer) {
    if ((layer + 1) % step != 0) config.layers[layer] = dense;
  }
  for (const json& layer : keys.find("mlp_only_layers")) {
    if (!layer.is_number_unsigned() || layer.get<size_t>() >= config.layers.size()) {
      keys.fail("mlp_only_layers", fmt::format("must list layers below {}", config.layers.size()));
    }
    config.layers[layer.get<size_t>()] = dense;
  }
}

void read_scales(ConfigKeys& keys, ModelConfig& config) {
  const auto read = [&](const std::string& key, float& scale) {
    if (keys.has_default(key)) scale = keys.number(key, 1e-9, 1e9);
  };
  read("embedding_multiplier", config.embedding_scale);
  read("attention_multiplier", config.attention_scale);
  read("residual_multiplier", config.residual_scale);
  read("logits_scaling", config.logit_divisor);
}

}  // namespace

ModelConfig parse_config(std::string_view text, const std::string& origin) {
  ConfigKeys keys(parse_json(text, origin), text, origin);
  ModelConfig config;
  config.family = &read_family(keys);
  config.vocab = keys.count("vocab_size", 2, kMaxVocab);
  config.hidden = keys.count("hidden_size", 1, kMaxWidth);
  config.max_positions = keys.count("max_position_embeddings", 1, kMaxPositions);
  config.tied_head = keys.flag("tie_word_embeddings");
  config.norm_epsilon = keys.number("rms_norm_eps", 0, 1);
  config.layers.resize(keys.count("num_hidden_layers", 1, kMaxLayers));
  refuse_unsupported(keys, config);
  read_attention(keys, config);
  if (config.family->expert_width_key.empty()) {
    std::ranges::fill(config.layers, LayerConfig{false, keys.count("intermediate_size", 1, kMaxWidth)});
  } else {
    read_experts(keys, config);
  }
  read_scales(keys, config);
  keys.refuse_unread(is_harmless);
  return config;
}

}  // namespace cobatch
