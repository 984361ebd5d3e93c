// An MoE layer: route, dispatch, experts, combine.
#include "engine/model/forward.h"
#include "engine/routing/choice.h"
#include "engine/routing/designs.h"

namespace cobatch {

Rows Forward::run_experts(const Step& step, size_t index, const LayerCache& cache, ConstRows x,
                          ConstRows normed) {
  const Layer& layer = model_.layers[index];
  const auto own_norm = [&](Op op, const Resident& weight) {
    return weight.empty() ? normed : normalise(op, x, weight, expert_normed_);
  };
  route(layer, cache,
        {.logits = project(Op::kRouter, own_norm(Op::kRouterNorm, layer.router_norm), layer.router, wide_),
         .places = step.places,
         .bias = layer.router_bias.host,
         .layer = index,
         .step = step.index,
         .homes = service_ != nullptr ? service_->homes() : RankHomes{}});
  const ExpertService::Answer routed = run_routed(step, index, own_norm(Op::kExpertNorm, layer.expert_norm));

  const Rows shared = layer.mlp.up.weights ? run_mlp(layer, normed) : Rows{};
  const Rows gate =
      layer.shared_gate.weights ? project(Op::kSharedGate, normed, layer.shared_gate, narrow_) : Rows{};
  const Rows combined = reserve(branch_, normed.count, config_.hidden);
  const bool shared_after_norm = !layer.combine_norm.empty();
  ops_.combine(routed.terms, routed.dispatch, shared_after_norm ? Rows{} : shared, gate, combined);
  tracer_.rows(Op::kCombine, combined);
  if (!shared_after_norm) return combined;
  normalise_in_place(Op::kCombineNorm, combined, layer.combine_norm);
  ops_.add(shared, 1.0F, combined);
  tracer_.rows(Op::kFfnSum, combined);
  return combined;
}

void Forward::route(const Layer& layer, const LayerCache& cache, RoutingInput input) {
  const bool tables_on_host =
      layer.experts_on_host || config_.upcycled || config_.family->weighs_expert_input;
  if (link_ != nullptr && link_->can_route(config_.experts) && router_.is_plain() && !tables_on_host) {
    tracer_.routing(input, link_->route(router_.rule().gate, input.logits, layer.router_bias.resident,
                                        layer.expert_scales.resident, dispatch_));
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
  if (config_.family->weighs_expert_input && !router_.rule().is_soft())
    move_weights_to_inputs(dispatch_, mix_);
}

ExpertService::Answer Forward::run_routed(const Step& step, size_t index, ConstRows inputs) {
  const Layer& layer = model_.layers[index];
  const bool moves = layer.experts_on_host;
  Ops& ops = moves ? link_->host() : ops_;
  ExpertCall call{moves ? on_host(inputs) : inputs, ExpertInput::kTokens, dispatch_};
  if (mixes_expert_inputs(config_, router_.rule())) {
    const Rows mixed = reserve_rows(ops, moves ? host_[0] : mixed_, dispatch_.slots(), config_.hidden);
    ops.combine(call.x, mix_, {}, {}, mixed);
    tracer_.slots(Op::kExpertIn, mixed, dispatch_, ops);
    call.x = mixed;
    call.input = ExpertInput::kSlots;
  }
  const auto run_here = [&] {
    const SlotRows rows =
        run_slots(ops, config_, layer.experts, call,
                  moves ? SlotBuffers{host_[1], host_[2], host_[3]} : SlotBuffers{wide_, narrow_, slots_});
    return ExpertService::Answer{rows, rows.down, dispatch_};
  };
  ExpertService::Answer answer =
      service_ != nullptr ? service_->run(ops, step.index, index, call, tracer_.watched_rows()) : run_here();
  tracer_.slots(Op::kExpertUp, answer.slots.up, dispatch_, ops);
  tracer_.slots(Op::kExpertAct, answer.slots.activated, dispatch_, ops);
  tracer_.slots(Op::kExpertDown, answer.slots.down, dispatch_, ops);
  if (!moves) return answer;
  const Rows terms = reserve(slots_, answer.terms.count, answer.terms.width);
  link_->upload(std::as_bytes(std::span(answer.terms.data, terms.count * terms.width)), terms.data);
  answer.terms = terms;
  return answer;
}

}  // namespace cobatch
