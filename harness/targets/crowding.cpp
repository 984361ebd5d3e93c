#include "harness/targets/crowding.h"

#include <algorithm>
#include <numeric>

#include "engine/numerics/random.h"
#include "harness/targets/engine_target.h"

namespace cobatch {
namespace {

constexpr size_t kCandidates = 256;
constexpr size_t kCrowd = 8;

// The weight that each request's last prompt token gives to each expert: [requests][layers * experts].
class Tastes final : public Observer {
 public:
  Tastes(const EngineTarget& target, const Model& model, const std::vector<Request>& requests)
      : weights_(requests.size(), std::vector<float>(model.layers.size() * model.config.experts)) {
    EngineParts parts = target.make_parts();
    serve(model, parts, requests, *this);
  }

  void on_step(const Step& step) override { step_ = &step; }
  void on_routing(const RoutingInput& input, const Routing& routing) override {
    for (const size_t row : step_->sampled) {
      for (const Bid& bid : routing.bids_of(row)) {
        weights_[step_->request_of(row)][input.layer * routing.experts + bid.expert] = bid.weight;
      }
    }
  }

  const std::vector<float>& of(size_t request) const { return weights_[request]; }

 private:
  std::vector<std::vector<float>> weights_;
  const Step* step_ = nullptr;
};

}  // namespace

Crowds find_crowds(const std::shared_ptr<const Model>& model, const Scenario& scenario,
                   const Machine& machine) {
  if (!model->config.has_experts()) return {};
  const EngineTarget target(model, {.routing = {.gate = model->config.gate}}, machine);
  const size_t count = std::min(kCandidates, scenario.vocab);
  const size_t spacing = scenario.vocab / count;
  const Random random = Random(scenario.seed).fork("crowd");
  std::vector<Request> candidates;
  candidates.reserve(count);
  for (size_t i = 0; i < count; ++i)
    candidates.push_back({{static_cast<Token>(i * spacing + random.below(i, spacing))}});
  const Tastes offered(target, *model, candidates);

  Crowds crowds;
  for (const Member& probe : scenario.probes) {
    const Tastes own(target, *model, {{probe.request.prompt}});
    std::vector<std::pair<float, Token>> ranked;
    for (size_t i = 0; i < count; ++i) {
      const auto if_wanted = [](float wanted, float weight) { return wanted > 0 ? weight : 0.0F; };
      const float overlap = std::inner_product(own.of(0).begin(), own.of(0).end(), offered.of(i).begin(),
                                               0.0F, std::plus(), if_wanted);
      ranked.emplace_back(is_finite(overlap) ? -overlap : 0.0F, candidates[i].prompt[0]);
    }
    std::ranges::sort(ranked);
    ranked.resize(std::min(count, kCrowd));
    std::vector<Token>& crowd = crowds.emplace_back();
    for (const auto& [overlap, token] : ranked) crowd.push_back(token);
  }
  return crowds;
}

}  // namespace cobatch
