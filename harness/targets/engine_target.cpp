#include "harness/targets/engine_target.h"

#include <fmt/core.h>

#include "engine/ranks/tensor_parallel.h"
#include "harness/targets/routing_suspects.h"

namespace cobatch {
namespace {

Op op_of(const Point& point) { return parse_enum<Op>("op", point.op); }

}  // namespace

EngineTarget::EngineTarget(std::shared_ptr<const Model> model, const EngineSettings& settings,
                           const Machine& machine, Replacements replacements)
    : model_(std::move(model)),
      settings_(settings),
      machine_(machine),
      replacements_(std::move(replacements)) {
  if (const auto reason = rank_obstacle({})) throw RunError("{}", *reason);
  list_points();
}

void EngineTarget::list_points() {
  trace_points_ = cobatch::trace_points(model_->config, settings_.routing);
  points_.clear();
  for (const TracePoint& point : trace_points_) {
    points_.push_back({point.in_layer() ? std::optional<size_t>(point.layer) : std::nullopt,
                       std::string(name_of(point.op))});
  }
}

std::optional<std::string> EngineTarget::obstacle(const Conditions& conditions) const {
  if (conditions.backend) {
    if (auto reason = backend_obstacle(*conditions.backend)) return reason;
  }
  if (auto reason = rank_obstacle(conditions)) return reason;
  const auto [backend, cpu_moe_layers] = placement(conditions);
  if ((conditions.isa || conditions.threads) && backend == Backend::kCuda &&
      (cpu_moe_layers == 0 || !model_->config.has_experts())) {
    return "threads and instruction sets have no effect on CUDA";
  }
  if (!conditions.isa || is_available(*conditions.isa)) return std::nullopt;
  return fmt::format("this CPU cannot run {}", name_of(*conditions.isa));
}

std::optional<std::string> EngineTarget::rank_obstacle(const Conditions& conditions) const {
  const RankLayout own = layout(conditions);
  if (own.ranks > 1 && !model_->config.has_experts()) return "ranks hold experts, and the model is dense";
  if (replacements_.one_rank && (dispatches(own) || own.tensor_ranks > 1))
    return "a plugin runs on one rank only";
  if (own.tensor_ranks > 1 && placement(conditions).backend != Backend::kCpu)
    return "tensor ranks are simulated on the CPU only";
  return std::nullopt;
}

bool EngineTarget::portable() const {
  const bool uses_cublas =
      settings_.kernels == KernelMode::kAdaptive && machine_.placement.backend == Backend::kCuda;
  const bool follows_mpirun = cluster() != nullptr && !settings_.layout.ranks &&
                              (sums_by_rank() || settings_.routing.counts_by_rank());
  return !replacements_.kernels && !uses_cublas && !follows_mpirun;
}

bool EngineTarget::departs(const Conditions& conditions) const {
  return conditions.isa.value_or(machine_.isa) != machine_.isa || placement(conditions) != placement({}) ||
         layout(conditions) != layout({}) ||
         conditions.threads.value_or(machine_.threads) != machine_.threads ||
         conditions.step_tokens.value_or(settings_.step_tokens) != settings_.step_tokens ||
         conditions.page_size.value_or(EngineParts::kDefaultPageSize) != EngineParts::kDefaultPageSize ||
         conditions.padding.value_or(settings_.padding) != settings_.padding ||
         conditions.cache != CacheState::kFresh || conditions.prefix_cache;
}

Placement EngineTarget::placement(const Conditions& conditions) const {
  const Backend usual = machine_.placement.backend;
  return {pinned_ ? usual : conditions.backend.value_or(usual),
          dispatches(layout(conditions)) ? Placement::kAllLayers : machine_.placement.cpu_moe_layers};
}

RankLayout EngineTarget::layout(const Conditions& conditions) const {
  return conditions.layout.over(settings_.layout.over({cluster() != nullptr ? cluster()->size() : 1}));
}

bool EngineTarget::dispatches(const RankLayout& layout) const {
  return layout.ranks > 1 || cluster() != nullptr;
}

// A soft design's slot serves many tokens, so no rank could sum for one.
bool EngineTarget::sums_by_rank() const {
  return settings_.kernels == KernelMode::kAdaptive && !ordered_ && !settings_.routing.is_soft();
}

void EngineTarget::spread(const Conditions& conditions, const RemoteKernels& remote,
                          EngineParts& parts) const {
  parts.layout = layout(conditions);
  if (parts.layout.tensor_ranks > 1)
    parts.ops = std::make_unique<TensorParallelOps>(std::move(parts.ops), parts.layout.tensor_ranks,
                                                    settings_.kernels);
  if (!dispatches(parts.layout)) return;
  std::unique_ptr<Transport> transport =
      cluster() != nullptr ? cluster()->transport(remote)
                           : std::make_unique<SimulatedTransport>(placed(*model_, placement(conditions)));
  parts.dispatcher =
      std::make_unique<Dispatcher>(model_->config, settings_.routing.gate, parts.layout,
                                   sums_by_rank() && parts.layout.ranks > 1, std::move(transport));
}

EngineParts EngineTarget::make_parts(const Conditions& conditions) const {
  static const Conditions kUsual;
  const Conditions& applied = pinned_ ? kUsual : conditions;
  const Team team(applied.threads.value_or(machine_.threads), applied.threads.has_value());
  const Isa isa = applied.isa.value_or(machine_.isa);
  EngineParts parts{make_ops(placement(conditions).backend, isa, settings_.kernels, team),
                    std::make_unique<Router>(settings_.routing),
                    std::make_unique<Scheduler>(conditions.step_tokens.value_or(settings_.step_tokens))};
  parts.padding = conditions.padding.value_or(settings_.padding);
  parts.page_size = conditions.page_size.value_or(parts.page_size);
  parts.cache_state = conditions.cache;
  parts.cache_prefixes = conditions.prefix_cache && !forgetful_;
  // Other machines may have another best instruction set.
  const bool chosen = applied.isa || isa != available_isas().back();
  spread(conditions,
         {settings_.kernels, chosen ? std::optional(isa) : std::nullopt, applied.threads,
          layout(conditions).tensor_ranks},
         parts);
  if (replacements_.kernels) replacements_.kernels(parts);
  if (replacements_.others) replacements_.others(parts);
  return parts;
}

Run EngineTarget::run(std::span<const Member> members, const Conditions& conditions) const {
  Recorder recorder(members, trace_points_, settings_.routing);
  return run(members, conditions, recorder);
}

Run EngineTarget::run(std::span<const Member> members, const Conditions& conditions,
                      Recorder& recorder) const {
  std::vector<Request> requests;
  requests.reserve(members.size());
  for (const Member& member : members) requests.push_back(member.request);
  EngineParts parts = make_parts(conditions);
  Run result = recorder.finish(serve(placed(*model_, placement(conditions)), parts, requests, recorder));
  result.threads = parts.ops->threads_used();
  result.split = parts.ops->has_split();
  if (parts.dispatcher) result.traffic = parts.dispatcher->traffic();
  return result;
}

std::vector<Suspect> EngineTarget::suspects(const Point& first) const {
  std::vector<Suspect> found;
  const auto add = [&](Cause cause, std::string change) -> EngineTarget& {
    const auto without = std::make_shared<EngineTarget>(*this);
    found.push_back({cause, std::move(change), without});
    return *without;
  };
  const auto add_stock_kernels = [&](std::string change) -> EngineTarget& {
    EngineTarget& without = add(Cause::kKernel, std::move(change));
    without.settings_.kernels = KernelMode::kInvariant;
    without.replacements_.kernels = nullptr;
    return without;
  };

  const Op op = op_of(first);
  for (const RoutingSuspect& suspect : routing_suspects(settings_.routing, op)) {
    EngineTarget& without = add(suspect.cause, suspect.change);
    without.settings_.routing = suspect.without;
    without.list_points();
  }
  if (op == Op::kCombine && sums_by_rank())
    add(Cause::kCombine, "experts combined in their own order").ordered_ = true;
  if (op != Op::kChoice && op != Op::kSlots && op != Op::kDepthChoice && op != Op::kToken) {
    if (settings_.kernels != KernelMode::kInvariant || replacements_.kernels)
      add_stock_kernels("invariant kernels");
    // A cached prefix carries along whatever its own batch did to it.
    if (op == Op::kKvRead && !forgetful_) add(Cause::kCache, "no prefix cache").forgetful_ = true;
    if (!pinned_ && op != Op::kKvRead) {
      EngineTarget& plain = add_stock_kernels("the scalar kernels");
      plain.machine_ = {1, Isa::kScalar};
      plain.pinned_ = true;
    }
  }
  return found;
}

Cause EngineTarget::owner(const Point& first) const {
  switch (op_of(first)) {
    case Op::kChoice:
    case Op::kSlots:
    case Op::kDepthChoice:
      return Cause::kRouter;
    case Op::kKvRead:
      return Cause::kCache;
    case Op::kToken:
      return Cause::kSampler;
    default:
      return Cause::kUnknown;
  }
}

std::vector<std::string> EngineTarget::remarks() const { return routing_remarks(settings_.routing); }

std::optional<std::string> EngineTarget::doubt(const Load& load) const {
  return routing_doubt(settings_.routing, model_->config.experts, load);
}

}  // namespace cobatch
