#include "engine/model/trace.h"

namespace cobatch {

std::vector<TracePoint> trace_points(const ModelConfig& config, const RoutingRule& rule) {
  std::vector<TracePoint> points{{0, Op::kEmbed}};
  const bool latent = config.latent.has_value();
  const bool sandwich = config.family->sandwich;
  for (uint32_t layer = 0; layer < config.layers.size(); ++layer) {
    const bool experts = config.layers[layer].has_experts;
    const bool mlp = config.layers[layer].mlp_width > 0;
    const QkNorm qk_norm = config.attention(layer).qk_norm;
    const auto add = [&](bool present, std::initializer_list<Op> ops) {
      if (!present) return;
      for (const Op op : ops) points.push_back({layer, op});
    };
    add(is_skippable(config, rule, layer), {Op::kDepthScore, Op::kDepthChoice});
    add(true, {Op::kAttentionNorm, Op::kQkv});
    add(sandwich, {Op::kValueNorm});
    add(latent || qk_norm == QkNorm::kPerHead || qk_norm == QkNorm::kWhole, {Op::kQkNorm});
    add(true, {Op::kRope});
    add(qk_norm == QkNorm::kAfterRope, {Op::kQkNorm});
    add(latent, {Op::kQueryUp, Op::kQueryRope, Op::kAbsorb});
    add(true, {Op::kKvRead, Op::kAttention});
    add(latent, {Op::kValueUp});
    add(true, {Op::kAttentionOut});
    add(sandwich, {Op::kAttentionPostNorm});
    add(true, {Op::kAttentionAdd, Op::kFfnNorm});
    add(sandwich, {Op::kRouterNorm});
    add(experts, {Op::kRouter, Op::kChoice, Op::kSlots});
    add(sandwich, {Op::kExpertNorm});
    add(experts && mixes_expert_inputs(config, rule), {Op::kExpertIn});
    add(experts, {Op::kExpertUp, Op::kExpertAct, Op::kExpertDown});
    add(mlp, {Op::kMlpUp, Op::kMlpAct, Op::kMlpDown});
    add(sandwich, {Op::kMlpPostNorm});
    add(experts && mlp && !config.family->names.shared_gate.empty(), {Op::kSharedGate});
    add(experts, {Op::kCombine});
    add(sandwich, {Op::kCombineNorm, Op::kFfnSum, Op::kFfnPostNorm});
    add(true, {Op::kFfnAdd});
    add(sandwich, {Op::kLayerScale});
    add(is_skippable(config, rule, layer), {Op::kDepthAdd});
  }
  points.insert(points.end(), {{0, Op::kFinalNorm}, {0, Op::kLogits}, {0, Op::kToken}});
  return points;
}

}  // namespace cobatch
