#include "harness/targets/fingerprint.h"

#include <fmt/core.h>

#include "engine/numerics/random.h"

namespace cobatch {
namespace {

std::string describe(const AttentionConfig& kind) {
  const RopeConfig& rope = kind.rope;
  return fmt::format(" | {} {} {} {} {} | {} {} {} {} {} {} {} {} {} {} {}", kind.kv_heads, kind.head_dim,
                     kind.sight.window, kind.sight.chunk, static_cast<int>(kind.qk_norm), rope.theta,
                     name_of(rope.scaling), rope.factor, rope.original_context, rope.low_turns,
                     rope.high_turns, rope.whole_ramp_ends, rope.amplitude, rope.turned_share, rope.growth,
                     rope.growth_step);
}

// What the tensors' names and sizes do not already tell.
uint64_t hash_config(const ModelConfig& config) {
  const RopeConfig& rope = config.global.rope;
  const Gate& gate = config.gate;
  std::string text = fmt::format(
      "{} {} {} {} {} | {} {} {} {} {} {} | {} {} {} {} {} {} | {} {} {} {}", config.family->model_type,
      config.heads, config.global.kv_heads, config.global.head_dim, config.norm_epsilon, rope.theta,
      name_of(rope.scaling), rope.factor, rope.original_context, rope.low_turns, rope.high_turns, gate.top_k,
      name_of(gate.score), name_of(gate.norm), gate.groups, gate.kept_groups, gate.scale,
      config.embedding_scale, config.attention_scale, config.residual_scale, config.logit_divisor);
  // The rest is left out where it has no effect, as recorded fingerprints lack it.
  if (rope.scaling > RopeScaling::kLlama3 || config.latent || config.adjacent_pairs ||
      config.local.sight != Sight{}) {
    text += describe(config.global) + describe(config.local) +
            fmt::format("{} {} ", config.adjacent_pairs, config.logit_cap);
    for (const LayerConfig& layer : config.layers) text += layer.local ? 'l' : 'g';
  }
  return hash_bytes(std::as_bytes(std::span(text))).low;
}

}  // namespace

ModelFingerprint::ModelFingerprint(const ModelConfig& config, std::shared_ptr<const WeightSource> weights)
    : weights_(std::move(weights)), config_hash_(hash_config(config)) {}

RowReader ModelFingerprint::matrix(const TensorSpec& spec) const {
  return [this, read = weights_->matrix(spec), key = Random(0).fork(spec.name),
          width = format(spec).row_words(spec.shape.back())](size_t first_row, std::span<Bf16> rows) {
    read(first_row, rows);
    uint64_t sum = 0;
    for (size_t row = 0; row < rows.size() / width; ++row) {
      sum += key.fork(first_row + row).bits(hash_bytes(std::as_bytes(rows.subspan(row * width, width))).low);
    }
    matrix_sum_ += sum;
  };
}

std::vector<float> ModelFingerprint::vector(const TensorSpec& spec) const {
  std::vector<float> values = weights_->vector(spec);
  vector_sum_ += Random(0).fork(spec.name).bits(hash_bytes(std::as_bytes(std::span(values))).low);
  return values;
}

}  // namespace cobatch
