#include "engine/model/config.h"

#include "engine/model/footprint.h"
#include "engine/model/source.h"
#include "tests/support/catch.h"

namespace cobatch {
namespace {

ModelConfig parse(const std::string& type, const std::string& more) {
  return parse_config(R"({"model_type": ")" + type +
                          R"(", "vocab_size": 100, "hidden_size": 32, "num_hidden_layers": 4,
    "num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 8)" +
                          more + "}",
                      "config.json");
}

TEST_CASE("both spellings of rope settings are read") {
  CHECK(parse("llama", R"(, "rope_theta": 500)").global.rope.theta == 500);
  CHECK(parse("llama", R"(, "rope_parameters": {"rope_type": "default", "rope_theta": 600})")
            .global.rope.theta == 600);
  CHECK(parse("llama", R"(, "rope_scaling": {"type": "linear", "factor": 2})").global.rope.factor == 2);
  CHECK(parse("mixtral", R"(, "num_local_experts": 4, "num_experts_per_tok": 2)").global.rope.theta == 1e6F);
}

TEST_CASE("linear rope scaling stretches positions") {
  std::vector<float> stretched(8);
  std::vector<float> plain(8);
  Rope({.scaling = RopeScaling::kLinear, .factor = 4}, 8).angles(20, stretched);
  Rope({}, 8).angles(5, plain);
  CHECK(stretched == plain);
}

TEST_CASE("dense layers of an MoE follow the sparse step and the list") {
  const ModelConfig config = parse("qwen3_moe", R"(, "num_local_experts": 4, "num_experts_per_tok": 2,
    "moe_intermediate_size": 6, "decoder_sparse_step": 2, "mlp_only_layers": [3])");
  for (size_t layer = 0; layer < 4; ++layer) CHECK(config.layers[layer].has_experts == (layer == 1));
}

TEST_CASE("parameters are counted from the config") {
  const ModelConfig mixtral =
      parse_config(R"({"model_type": "mixtral", "vocab_size": 32000, "hidden_size": 4096,
    "num_hidden_layers": 32, "num_attention_heads": 32, "intermediate_size": 14336, "num_local_experts": 8,
    "num_experts_per_tok": 2})",
                   "");
  CHECK(count_parameters(mixtral) == 46'702'792'704.0);
}

TEST_CASE("no setting is ignored silently") {
  using Row = std::pair<std::string, std::string>;
  const Row row = GENERATE(values<Row>({
      {R"("hidden_act": "gelu")", "config.json:2: 'hidden_act' = \"gelu\" is not supported"},
      {R"("rope_scaling": {"rope_type": "longrope", "factor": 4})", "unsupported rope 'longrope'"},
      {R"("rope_scaling": {"type": "linear", "factor": 4, "mscale": 2})", "'mscale' is not a supported"},
      {R"("sliding_window": 128)", "windowed attention is not supported"},
      {R"("use_sliding_window": true)", "'use_sliding_window'"},
      {R"("layer_types": ["sliding_attention"])", "'layer_types'"},
      {R"("quantization_config": {"quant_method": "awq"})", "'awq', which is not supported"},
      {R"("quantization_config": {"quant_method": "fp8"})", "fp8 without blocks is not supported"},
      {R"("quantization_config": {"quant_method": "mxfp4"})", "'mxfp4', which is not supported for llama"},
      {R"("mlp_bias": true)", "'mlp_bias'"},
      {R"("clip_qkv": 8)", "'clip_qkv'"},
      {R"("partial_rotary_factor": 0.5)", "'partial_rotary_factor'"},
      {R"("architectures": ["LlamaForSequenceClassification"])", "'architectures'"},
      {R"("logits_scaling": 2)", "'logits_scaling' is not a supported setting"},
      {R"("rms_norm_esp": 1e-5)", "did you mean 'rms_norm_eps'?"},
      {R"("head_dim": 7)", "even size"},
      {R"("head_dim": -8)", "whole number"},
      {R"("vocab_size": 5)", "'vocab_size' appears twice"},
  }));
  CHECK_THROWS_WITH(parse("llama", ", " + row.first), ContainsSubstring(row.second));
}

TEST_CASE("a family's unsupported variants are refused by name") {
  using Row = std::array<std::string, 3>;
  const auto [preset, key, value] =
      GENERATE(values<Row>({{"gemma-4-26b-a4b", "num_kv_shared_layers", "2"},
                            {"gemma-4-26b-a4b", "hidden_size_per_layer_input", "256"},
                            {"gemma-4-26b-a4b", "use_bidirectional_attention", "\"all\""},
                            {"gemma-4-26b-a4b", "per_layer_config", R"({"05": {"head_dim": 8}})"},
                            {"gpt-oss-120b", "swiglu_limit", "10"},
                            {"deepseek-v3", "scoring_func", "\"softmax\""},
                            {"deepseek-v3", "index_topk", "2048"},
                            {"llama-4-maverick", "no_rope_layers", "[1, 0]"}}));
  CHECK_THROWS_WITH(open_preset(preset, 1, {{{key, value}}}), ContainsSubstring("'" + key + "'"));
}

TEST_CASE("Gemma 4's global heads are read as transformers 5.17 saves them") {
  const ModelConfig config =
      open_preset(
          "gemma-4-26b-a4b", 1,
          {{{"num_hidden_layers", "12"},
            {"per_layer_config",
             R"({"05": {"head_dim": 8, "num_key_value_heads": 4}, "11": {"head_dim": 8, "num_key_value_heads": 4}})"}}})
          .config;
  CHECK(config.attention(11).head_dim == 8);
  CHECK(config.attention(5).kv_heads == 4);
  CHECK(config.attention(4).head_dim == 16);
}

TEST_CASE("an unknown architecture is named") {
  CHECK_THROWS_WITH(parse("gpt2", ""), ContainsSubstring("unsupported architecture 'gpt2'"));
}

}  // namespace
}  // namespace cobatch
