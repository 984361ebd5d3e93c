#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "engine/model/trace.h"
#include "harness/scenario/scenario.h"
#include "harness/targets/target.h"

namespace cobatch {

// Hashes every op's output for the watched members of one batch. A trace point that is missing or out of turn
// is an error, since a gap in a trace could hide a difference.
class Recorder : public Observer {
 public:
  Recorder(std::span<const Member> members, std::span<const TracePoint> points, const RoutingRule& rule);

  bool watches(size_t request) const override { return members_[request].probe.has_value(); }
  bool takes_threads() const override { return true; }
  void on_event(size_t request, Event event, size_t tokens) override;
  void on_step(const Step& step) override;
  void on_output(TracePoint point, size_t row, std::span<const float> values) override;
  void on_cache_entry(size_t request, size_t index, std::span<const Bf16> entry) override;
  void on_cache_read(TracePoint point, size_t row) override;
  void on_routing(const RoutingInput& input, const Routing& routing) override;
  void on_sample(size_t row, const Sample& sample) override;

  // `answers` is what the engine returned, for every member.
  Run finish(const std::vector<std::vector<Token>>& answers);

 protected:
  const Step& step() const { return *step_; }

  // Where the next record of this row will go.
  Location next_location(size_t row) const;

 private:
  struct Watch {
    Trace trace;
    std::vector<uint64_t> contexts;  // by position
    std::optional<Hasher> cache;
  };
  struct Slot {
    Watch* watch = nullptr;
    size_t visit = 0;
  };

  void record(TracePoint point, size_t row, Hash hash);
  void note_events(const Step& step);
  void sort_and_check(Trace& trace) const;

  std::span<const Member> members_;
  std::span<const TracePoint> points_;
  const RoutingRule& rule_;
  std::vector<Watch> watches_;  // by member
  std::vector<Slot> slots_;     // by row of the step
  const Step* step_ = nullptr;
  std::mutex non_finite_mutex_;
  Run run_;
  std::vector<size_t> expert_rows_;
};

}  // namespace cobatch
