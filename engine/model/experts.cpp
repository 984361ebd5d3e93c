// An MoE layer: route, dispatch, experts, combine.
#include "engine/model/forward.h"
#include "engine/routing/choice.h"
#include "engine/routing/designs.h"

namespace cobatch {

Rows Forward::run_experts(const Step& step, size_t index, const LayerCache& cache, ConstRows x, ConstRows normed) {
  const Layer& layer = model_.layers[index];
  const auto own_norm = [&](Op op, const Resident& weight) {
    return weight.empty() ? normed : normalise(op, x, weight, expert_normed_);
  };
  route(layer, cache,
        {.logits = project(Op::kRouter, own_norm(Op::kRouterNorm, layer.router_norm), layer.router, wide_),
         .places = step.places,
         .bias = layer.router_bias.host,
         .layer = index,
         .step = step.index});
  const ConstRows inputs = own_norm(Op::kExpertNorm, layer.expert_norm);
  const Rows down = layer.experts_on_host ? run_slots_on_host(layer, inputs)
                                          : run_slots(ops_, layer, inputs, {mixed_, wide_, narrow_, slots_});

  const Rows shared = layer.mlp.up.weights ? run_mlp(layer, normed) : Rows{};
  const Rows gate = layer.shared_gate.weights ? project(Op::kSharedGate, normed, layer.shared_gate, narrow_) : Rows{};
  const Rows combined = reserve(branch_, normed.count, config_.hidden);
  const bool shared_after_norm = !layer.combine_norm.empty();
  ops_.combine(down, dispatch_, shared_after_norm ? Rows{} : shared, gate, combined);
  tracer_.rows(Op::kCombine, combined);
  if (!shared_after_norm) return combined;
  normalise_in_place(Op::kCombineNorm, combined, layer.combine_norm);
  ops_.add(shared, 1.0F, combined);
  tracer_.rows(Op::kFfnSum, combined);
  return combined;
}

void Forward::route(const Layer& layer, const LayerCache& cache, RoutingInput input) {
  const bool tables_on_host = layer.experts_on_host || config_.upcycled || config_.family->weighs_expert_input;
  if (link_ != nullptr && link_->can_route(config_.experts) && router_.is_plain() && !tables_on_host) {
    tracer_.routing(input, link_->route(router_.rule().gate, input.logits, layer.router_bias.resident, layer.expert_scales.resident, dispatch_));
    return;
  }
  input.logits = on_host(input.logits);
  router_.route(input, log_of(cache), routing_);
  scale_by_expert(layer.expert_scales.host, routing_.bids);
  if (router_.rule().is_soft()) {
    assign_soft_slots(router_.rule(), input, routing_, mix_, dispatch_);
  } else {
    dispatch_.assign(routing_);
  }
  tracer_.routing(input, routing_, dispatch_);
  if (config_.family->weighs_expert_input && !router_.rule().is_soft()) move_weights_to_inputs(dispatch_, mix_);
}

Rows Forward::run_slots(Ops& ops, const Layer& layer, ConstRows normed, const SlotBuffers& buffers) {
  const auto slots = [&](Buffer& buffer, size_t width) { return reserve(ops, buffer, dispatch_.slots(), width); };
  const auto multiply = [&](ConstRows x, ExpertInput input, const Linear& experts, Rows y) {
    if (config_.upcycled) {  // one matrix serves all slots
      ops.expert_matmul(x, input, {{0, static_cast<uint32_t>(y.count)}, dispatch_.source, {}, {}}, *experts.weights, {}, y);
    } else {
      ops.expert_matmul(x, input, dispatch_, *experts.weights, experts.bias, y);
    }
  };
  const bool mixes = mixes_expert_inputs(config_, router_.rule());
  const Rows mixed = mixes ? slots(buffers.mixed, config_.hidden) : Rows{};
  if (mixes) {
    ops.combine(normed, mix_, {}, {}, mixed);
    tracer_.slots(Op::kExpertIn, mixed, dispatch_, ops);
  }
  const Rows up = slots(buffers.up, 2 * config_.expert_width);
  multiply(mixes ? ConstRows(mixed) : normed, mixes ? ExpertInput::kSlots : ExpertInput::kTokens, layer.experts.up, up);
  tracer_.slots(Op::kExpertUp, up, dispatch_, ops);
  const Rows activated = slots(buffers.activated, config_.expert_width);
  ops.activate(config_.activation, up, activated);
  tracer_.slots(Op::kExpertAct, activated, dispatch_, ops);
  const Rows down = slots(buffers.down, config_.hidden);
  multiply(activated, ExpertInput::kSlots, layer.experts.down, down);
  tracer_.slots(Op::kExpertDown, down, dispatch_, ops);
  return down;
}

Rows Forward::run_slots_on_host(const Layer& layer, ConstRows normed) {
  const Rows own = run_slots(link_->host(), layer, on_host(normed), {host_[0], host_[1], host_[2], host_[3]});
  const Rows down = reserve(slots_, own.count, own.width);
  link_->upload(std::as_bytes(std::span(own.data, own.count * own.width)), down.data);
  return down;
}

}  // namespace cobatch
