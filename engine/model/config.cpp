#include "engine/model/config.h"

#include <fnmatch.h>

#include <cmath>

#include "engine/base/error.h"
#include "engine/base/json_file.h"
#include "engine/model/config_sections.h"

namespace cobatch {
namespace {

using nlohmann::json;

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
                                         "top_p",
                                         "*_token_index",
                                         "auto_map",
                                         "cache_implementation",
                                         "for_llm_compressor",
                                         "ep_size",
                                         "aux_loss_alpha",
                                         "seq_aux",
                                         "initial_context_length",
                                         "problem_type",
                                         "vocab_size_per_layer_input",
                                         "use_double_wide_mlp"};

bool is_harmless(const std::string& key) {
  return std::ranges::any_of(kHarmlessKeys,
                             [&](const char* pattern) { return fnmatch(pattern, key.c_str(), 0) == 0; });
}

const Family& find_family(ConfigKeys& keys) {
  const std::string type = keys.text("model_type");
  std::string supported;
  for (const Family& family : families()) {
    if (!type.empty() && find_name(type, spellings(family.model_type, family.wrapper.model_type)))
      return family;
    supported +=
        fmt::format("{}{}", supported.empty() ? "" : ", ",
                    family.wrapper.model_type.empty() ? family.model_type : family.wrapper.model_type);
  }
  keys.fail("model_type",
            fmt::format("names the unsupported architecture '{}'; supported: {}", type, supported));
}

Quantisation read_quantisation(ConfigKeys& outer, const Family& family) {
  if (!outer.has("quantization_config")) return {};
  ConfigKeys keys = outer.object("quantization_config");
  const std::string method = keys.text("quant_method");
  if (method == "mxfp4" && family.names.layout == ExpertLayout::kAlternating) return {{Encoding::kMxfp4}};
  if (method != "fp8" || family.names.layout != ExpertLayout::kSeparate) {
    keys.fail("quant_method",
              fmt::format("is '{}', which is not supported for {}; weights may be bf16, f16, f32, "
                          "block-scaled fp8 with separate experts, or gpt-oss's mxfp4",
                          method, family.model_type));
  }
  keys.require("fmt", "e4m3");
  keys.require("activation_scheme", "dynamic");
  const std::vector<size_t> block = keys.counts("weight_block_size", kMaxWidth);
  if (block.size() != 2 || block[0] == 0 || block[1] == 0 || block[1] % WeightFormat::kMxGroup != 0)
    keys.fail("weight_block_size",
              "must be [outputs, inputs], the second a multiple of 32; fp8 without blocks is not supported");
  return {{Encoding::kFp8, block[1]}, block[0]};
}

void read_end_tokens(ConfigKeys& keys, ModelConfig& config) {
  for (const json& token : keys.find("eos_token_id")) {
    if (token.is_number_unsigned() && token < kMaxVocab) config.end_tokens.push_back(token);
  }
}

// Reads what a multimodal config says of the whole, and returns the keys of its text model.
ConfigKeys unwrap(ConfigKeys& outer, ModelConfig& config) {
  const Family& family = *config.family;
  config.quantisation = read_quantisation(outer, family);
  const bool wrapped = !find_name(outer.text("model_type"), {&family.model_type, 1});
  outer.require("architectures", json::array({wrapped ? family.wrapper.architecture : family.architecture}));
  ConfigKeys keys = wrapped ? outer.object("text_config") : outer;
  keys.set_defaults(json::parse(kCommonDefaults));
  keys.set_defaults(json::parse(family.defaults));
  if (!wrapped) return keys;

  config.wrapper = family.wrapper;
  keys.require("model_type", family.model_type);
  keys.require("architectures", json::array({family.architecture}));
  outer.require("tie_word_embeddings", keys.flag("tie_word_embeddings"));
  read_end_tokens(outer, config);
  outer.refuse_unread([](const std::string& key) {
    return is_harmless(key) || key.starts_with("vision_") || key.starts_with("audio_");
  });
  return keys;
}

// Of the Gemma 4 models, only the one with experts is supported.
void read_sandwich(ConfigKeys& keys, ModelConfig& config) {
  keys.require("enable_moe_block", true);
  keys.require("hidden_size_per_layer_input", 0);
  keys.require("num_kv_shared_layers", 0);
  keys.require("use_bidirectional_attention", "vision");
  config.embedding_scale = std::sqrt(static_cast<float>(config.hidden));
}

void read_scales(ConfigKeys& keys, ModelConfig& config) {
  const auto read = [&](const std::string& key, float& scale) {
    if (keys.has_default(key)) scale = keys.number(key, 1e-9, 1e9);
  };
  read("embedding_multiplier", config.embedding_scale);
  read("attention_multiplier", config.attention_scale);
  read("residual_multiplier", config.residual_scale);
  read("logits_scaling", config.logit_divisor);
  if (config.family->sandwich && keys.has("final_logit_softcapping"))
    read("final_logit_softcapping", config.logit_cap);
}

// DeepSeek-V3's checkpoint ends with layers that draft further tokens.
size_t read_drafting_layers(ConfigKeys& keys) {
  size_t count = 0;
  for (const char* key : {"num_nextn_predict_layers", "num_mtp_layers"}) {
    if (keys.has(key)) count = std::max(count, keys.count(key, 0, kMaxLayers));
  }
  return count;
}

void upcycle(ModelChanges::Upcycling upcycling, const std::string& origin, ModelConfig& config) {
  if (!config.family->expert_width_key.empty())
    throw InputError("{}: only a dense model can be upcycled, and this is an MoE", origin);
  if (upcycling.top_k == 0 || upcycling.top_k > upcycling.experts || upcycling.experts > kMaxExperts) {
    throw InputError("upcycling takes up to {} experts, and a top_k from 1 to their number; not {} of {}",
                     kMaxExperts, upcycling.top_k, upcycling.experts);
  }
  config.upcycled = true;
  config.experts = upcycling.experts;
  config.expert_width = config.layers[0].mlp_width;
  config.gate = {.top_k = upcycling.top_k,
                 .norm = Norm::kBefore};  // weights that sum to 1 leave the block as it was
  std::ranges::fill(config.layers, LayerConfig{true, 0});
}

json changed(json values, const std::map<std::string, std::string>& settings) {
  if (!values.is_object()) return values;
  for (const auto& [key, text] : settings) {
    if (is_harmless(key) && key != "eos_token_id") throw InputError("setting '{}' would have no effect", key);
    const bool inner =
        values.contains("text_config") && values["text_config"].is_object() && key != "quantization_config";
    (inner ? values["text_config"] : values)[key] = parse_json(text, fmt::format("the value of '{}'", key));
  }
  return values;
}

}  // namespace

ModelConfig parse_config(std::string_view text, const std::string& origin, const ModelChanges& changes) {
  ConfigKeys outer(changed(parse_json(text, origin), changes.settings), changes.settings.empty() ? text : "",
                   origin);
  ModelConfig config;
  config.family = &find_family(outer);
  ConfigKeys keys = unwrap(outer, config);

  config.vocab = keys.count("vocab_size", 2, kMaxVocab);
  config.hidden = keys.count("hidden_size", 1, kMaxWidth);
  config.max_positions = keys.count("max_position_embeddings", 1, kMaxPositions);
  config.tied_head = keys.flag("tie_word_embeddings");
  config.norm_epsilon = keys.number("rms_norm_eps", 0, 1);
  config.layers.resize(keys.count("num_hidden_layers", 1, kMaxLayers));
  keys.require("is_encoder_decoder", false);
  if (config.family->sandwich) read_sandwich(keys, config);
  read_feed_forward(keys, config);
  read_attention(keys, config);
  read_scales(keys, config);
  read_end_tokens(keys, config);
  config.stored_layers = config.layers.size() + (config.latent ? read_drafting_layers(keys) : 0);
  keys.refuse_unread(is_harmless);

  if (changes.layers && (*changes.layers == 0 || *changes.layers > config.layers.size()))
    throw InputError("{}: cannot take the first {} layers of {}", origin, *changes.layers,
                     config.layers.size());
  config.layers.resize(changes.layers.value_or(config.layers.size()));
  if (changes.upcycling) upcycle(*changes.upcycling, origin, config);
  return config;
}

}  // namespace cobatch
