#pragma once

#include <functional>
#include <memory>

#include "engine/runtime/engine.h"
#include "harness/targets/machine.h"
#include "harness/targets/recorder.h"
#include "harness/targets/target.h"

namespace cobatch {

// Parts of the engine that come from outside. Each function may wrap or replace the stock ones.
struct Replacements {
  std::function<void(EngineParts&)> kernels;  // taken out again when the kernels are suspected
  std::function<void(EngineParts&)> others;
  bool one_rank = false;  // the kernels need whole weights, and unrounded inputs
};

// The reference engine.
class EngineTarget final : public Target {
 public:
  EngineTarget(std::shared_ptr<const Model> model, const EngineSettings& settings, const Machine& machine,
               Replacements replacements = {});

  const std::vector<Point>& points() const override { return points_; }
  std::optional<std::string> obstacle(const Conditions& conditions) const override;
  bool portable() const override;
  bool departs(const Conditions& conditions) const override;
  Run run(std::span<const Member> members, const Conditions& conditions) const override;
  std::vector<Suspect> suspects(const Point& first) const override;
  Cause owner(const Point& first) const override;
  std::vector<std::string> remarks() const override;
  std::optional<std::string> doubt(const Load& load) const override;

  const EngineSettings& settings() const { return settings_; }
  const std::vector<TracePoint>& trace_points() const { return trace_points_; }
  EngineParts make_parts(const Conditions& conditions = {}) const;

  // As run, with a recorder that sees more.
  Run run(std::span<const Member> members, const Conditions& conditions, Recorder& recorder) const;

 private:
  void list_points();
  Placement placement(const Conditions& conditions) const;
  RankLayout layout(const Conditions& conditions) const;
  Cluster* cluster() const { return model_->config.has_experts() ? machine_.cluster : nullptr; }
  bool dispatches(const RankLayout& layout) const;
  bool sums_by_rank() const;
  std::optional<std::string> rank_obstacle(const Conditions& conditions) const;
  void spread(const Conditions& conditions, const RemoteKernels& remote, EngineParts& parts) const;

  std::shared_ptr<const Model> model_;
  EngineSettings settings_;
  Machine machine_;
  Replacements replacements_;
  bool forgetful_ = false;  // caches no prefix, whatever the conditions ask
  bool pinned_ = false;     // to the machine, whatever the conditions ask
  bool ordered_ = false;    // combines experts in their own order, whatever the kernels
  std::vector<TracePoint> trace_points_;
  std::vector<Point> points_;
};

}  // namespace cobatch
