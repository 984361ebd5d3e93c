#include "engine/model/config.h"

#include "engine/model/model.h"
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
  CHECK(parse("llama", R"(, "rope_theta": 500)").rope.theta == 500);
  CHECK(parse("llama", R"(, "rope_parameters": {"rope_type": "default", "rope_theta": 600})").rope.theta ==
        600);
  CHECK(parse("llama", R"(, "rope_scaling": {"type": "linear", "factor": 2})").rope.factor == 2);
  CHECK(parse("mixtral", R"(, "num_local_experts": 4, "num_experts_per_tok": 2)").rope.theta == 1e6F);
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
      {R"("rope_scaling": {"rope_type": "yarn", "factor": 4})", "unsupported type 'yarn'"},
      {R"("rope_scaling": {"type": "linear", "factor": 4, "mscale": 2})", "'mscale' is not a supported"},
      {R"("sliding_window": 128)", "windowed attention is not supported"},
      {R"("use_sliding_window": true)", "'use_sliding_window'"},
      {R"("layer_types": ["sliding_attention"])", "'layer_types'"},
      {R"("quantization_config": {})", "must be bf16, f16 or f32"},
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

TEST_CASE("an unknown architecture is named") {
  CHECK_THROWS_WITH(parse("gpt2", ""), ContainsSubstring("unsupported architecture 'gpt2'"));
}

}  // namespace
}  // namespace cobatch
