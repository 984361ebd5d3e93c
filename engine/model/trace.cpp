#include "engine/model/trace.h"

namespace cobatch {

std::vector<TracePoint> trace_points(const ModelConfig& config, const RoutingRule& rule) {
  std::vector<TracePoint> points{{0, Op::kEmbed}};
  for (uint32_t layer = 0; layer < config.layers.size(); ++layer) {
    const bool experts = config.layers[layer].has_experts;
    const bool mlp = config.layers[layer].mlp_width > 0;
    const auto add = [&](bool present, std::initializer_list<Op> ops) {
      if (!present) return;
      for (const Op op : ops) points.push_back({layer, op});
    };
    add(is_skippable(config, rule, layer), {Op::kDepthScore, Op::kDepthChoice});
    add(true, {Op::kAttentionNorm, Op::kQkv});
    add(config.family->qk_norm != QkNorm::kNone, {Op::kQkNorm});
    add(true, {Op::kRope, Op::kKvRead, Op::kAttention, Op::kAttentionOut, Op::kAttentionAdd, Op::kFfnNorm});
    add(experts, {Op::kRouter, Op::kChoice, Op::kSlots});
    add(experts && rule.is_soft(), {Op::kExpertIn});
    add(experts, {Op::kExpertUp, Op::kExpertAct, Op::kExpertDown});
    add(mlp, {Op::kMlpUp, Op::kMlpAct, Op::kMlpDown});
    add(experts && mlp && !config.family->names.shared_gate.empty(), {Op::kSharedGate});
    add(experts, {Op::kCombine});
    add(true, {Op::kFfnAdd});
    add(is_skippable(config, rule, layer), {Op::kDepthAdd});
  }
  points.insert(points.end(), {{0, Op::kFinalNorm}, {0, Op::kLogits}, {0, Op::kToken}});
  return points;
}

}  // namespace cobatch
