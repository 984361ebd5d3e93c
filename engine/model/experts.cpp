// An MoE layer: route, dispatch, experts, combine.
#include "engine/model/forward.h"
#include "engine/routing/designs.h"

namespace cobatch {

Rows Forward::run_experts(const Step& step, size_t layer_index, const LayerCache& cache, ConstRows normed) {
  const Layer& layer = model_.layers[layer_index];
  route(layer, cache,
        {.logits = project(Op::kRouter, normed, layer.router, wide_),
         .places = step.places,
         .bias = layer.router_bias,
         .layer = layer_index,
         .step = step.index});
  const Rows down = layer.experts_on_host ? run_slots_on_host(layer, normed)
                                          : run_slots(ops_, layer, normed, {mixed_, wide_, narrow_, slots_});

  const Rows shared = layer.mlp_up.weights ? run_mlp(layer, normed) : Rows{};
  const Rows gate =
      layer.shared_gate.weights ? project(Op::kSharedGate, normed, layer.shared_gate, narrow_) : Rows{};
  const Rows combined = reserve(branch_, normed.count, config_.hidden);
  ops_.combine(down, dispatch_, shared, gate, combined);
  tracer_.rows(Op::kCombine, combined);
  return combined;
}

void Forward::route(const Layer& layer, const LayerCache& cache, RoutingInput input) {
  if (link_ != nullptr && link_->can_route(config_.experts) && router_.is_plain() && !layer.experts_on_host) {
    tracer_.routing(input,
                    link_->route(router_.rule().gate, input.logits, layer.resident_router_bias, dispatch_));
    return;
  }
  input.logits = on_host(input.logits);
  router_.route(input, log_of(cache), routing_);
  if (router_.rule().is_soft()) {
    assign_soft_slots(router_.rule(), input, routing_, soft_mix_, dispatch_);
  } else {
    dispatch_.assign(routing_);
  }
  tracer_.routing(input, routing_, dispatch_);
}

Rows Forward::run_slots(Ops& ops, const Layer& layer, ConstRows normed, const SlotBuffers& buffers) {
  const auto slots = [&](Buffer& buffer, size_t width) {
    return reserve(ops, buffer, dispatch_.slots(), width);
  };
  const bool soft = router_.rule().is_soft();
  const Rows mixed = soft ? slots(buffers.mixed, config_.hidden) : Rows{};
  if (soft) {
    ops.combine(normed, soft_mix_, {}, {}, mixed);
    tracer_.slots(Op::kExpertIn, mixed, dispatch_, ops);
  }
  const Rows up = slots(buffers.up, 2 * config_.expert_width);
  ops.expert_matmul(soft ? ConstRows(mixed) : normed, soft ? ExpertInput::kSlots : ExpertInput::kTokens,
                    dispatch_, *layer.expert_up, up);
  tracer_.slots(Op::kExpertUp, up, dispatch_, ops);
  const Rows activated = slots(buffers.activated, config_.expert_width);
  ops.swiglu(up, activated);
  tracer_.slots(Op::kExpertAct, activated, dispatch_, ops);
  const Rows down = slots(buffers.down, config_.hidden);
  ops.expert_matmul(activated, ExpertInput::kSlots, dispatch_, *layer.expert_down, down);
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
