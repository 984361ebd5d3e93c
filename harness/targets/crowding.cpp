#include "harness/targets/crowding.h"

#include <algorithm>
#include <numeric>

#include "engine/numerics/random.h"
#include "engine/numerics/reduce.h"
#include "engine/routing/gate.h"
#include "harness/targets/engine_target.h"

namespace cobatch {
namespace {

constexpr size_t kCandidates = 256;
constexpr size_t kCrowd = 8;

// Of each request: the weight that its last prompt token gives to each expert [layers * experts], and its
// largest activation.
class Tastes final : public Observer {
 public:
  Tastes(const EngineTarget& target, const Model& model, const std::vector<Request>& requests)
      : weights_(requests.size(), std::vector<float>(model.layers.size() * model.config.experts)),
        peaks_(requests.size()) {
    EngineParts parts = target.make_parts();
    serve(model, parts, requests, *this);
  }

  bool watches(size_t) const override { return true; }
  void on_step(const Step& step) override { step_ = &step; }
  void on_output(TracePoint point, size_t row, std::span<const float> values) override {
    float& peak = peaks_[step_->request_of(row)];
    if (point.op == Op::kFfnAdd) peak = math::max(peak, row_max(values));
  }
  void on_routing(const RoutingInput& input, const Routing& routing) override {
    for (const size_t row : step_->sampled) {
      for (const Bid& bid : routing.bids_of(row)) {
        weights_[step_->request_of(row)][input.layer * routing.experts + bid.expert] = bid.weight;
      }
    }
  }

  const std::vector<float>& of(size_t request) const { return weights_[request]; }

  float peak(size_t request) const { return peaks_[request]; }

 private:
  std::vector<std::vector<float>> weights_;
  std::vector<float> peaks_;
  const Step* step_ = nullptr;
};

}  // namespace

Crowds find_crowds(const std::shared_ptr<const Model>& model, const Scenario& scenario,
                   const Machine& machine) {
  const EngineTarget target(model, {.routing = {.gate = model->config.gate}}, machine);
  const size_t count = std::min(kCandidates, scenario.vocab);
  const size_t spacing = scenario.vocab / count;
  const Random random = Random(scenario.seed).fork("crowd");
  std::vector<Request> candidates;
  candidates.reserve(count);
  for (size_t i = 0; i < count; ++i)
    candidates.push_back({{static_cast<Token>(i * spacing + random.below(i, spacing))}});
  const Tastes offered(target, *model, candidates);

  const auto best_by = [&](FunctionRef<float(size_t)> score) {
    std::vector<std::pair<uint32_t, Token>> ranked(count);
    for (size_t i = 0; i < count; ++i) ranked[i] = {descending_key(score(i)), candidates[i].prompt[0]};
    std::ranges::sort(ranked);
    std::vector<Token> best(std::min(count, kCrowd));
    for (size_t i = 0; i < best.size(); ++i) best[i] = ranked[i].second;
    return best;
  };

  Crowds crowds{{}, best_by([&](size_t i) { return offered.peak(i); })};
  if (!model->config.has_experts()) return crowds;
  for (const Member& probe : scenario.probes) {
    const Tastes own(target, *model, {{probe.request.prompt}});
    const auto if_wanted = [](float wanted, float weight) { return wanted > 0 ? weight : 0.0F; };
    crowds.crowding.push_back(best_by([&](size_t i) {
      return std::inner_product(own.of(0).begin(), own.of(0).end(), offered.of(i).begin(), 0.0F, std::plus(),
                                if_wanted);
    }));
  }
  return crowds;
}

}  // namespace cobatch
