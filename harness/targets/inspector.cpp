#include "harness/targets/inspector.h"

#include <algorithm>

namespace cobatch {
namespace {

class Inspector final : public Recorder {
 public:
  Inspector(const EngineTarget& target, std::span<const Member> members, size_t member, Location focus,
            std::span<const float> usual)
      : Recorder(members, target.trace_points(), target.settings().routing),
        usual_(usual),
        member_(member),
        focus_(focus),
        focus_layer_(target.trace_points()[focus.point].layer),
        top_k_(target.settings().routing.is_soft() ? 0 : target.settings().routing.gate.top_k) {}

  bool takes_threads() const override { return false; }

  void on_step(const Step& current) override {
    Recorder::on_step(current);
    for (size_t row = 0; row < current.rows(); ++row) {
      if (!is_own(row) || current.places[row].position != focus_.position) continue;
      if (!found_.values.empty() && !is_usual_) continue;
      focus_step_ = current.index;
      found_.step_rows = current.rows();
      found_.step_requests = current.segments.size();
      found_.sampled_rows = current.sampled.size();
    }
  }

  void on_output(TracePoint point, size_t row, std::span<const float> values) override {
    // A token that is computed twice shows the visit that differs.
    if (is_own(row) && next_location(row) == focus_ && (found_.values.empty() || is_usual_)) {
      found_.values.assign(values.begin(), values.end());
      is_usual_ = std::ranges::equal(std::as_bytes(values), std::as_bytes(usual_));
    }
    Recorder::on_output(point, row, values);
  }

  void on_routing(const RoutingInput& input, const Routing& routing) override {
    for (size_t row = 0; row < routing.tokens(); ++row) {
      if (!is_own(input.places[row])) continue;
      const size_t position = input.places[row].position;
      Inspection::Choice choice{{}, {input.logits[row].begin(), input.logits[row].end()}};
      for (const Bid& bid : routing.bids_of(row).first(top_k_)) choice.experts.push_back(bid.expert);
      std::ranges::sort(choice.experts);
      if (top_k_ > 0) found_.choices[{position, input.layer}] = std::move(choice);
      if (position == focus_.position &&
          (found_.values.empty() || is_usual_ || step().index == focus_step_) && input.layer == focus_layer_)
        note_claims(input, routing, row);
    }
  }

  void on_sample(size_t row, const Sample& sample) override {
    if (is_own(row)) found_.samples.push_back(sample);
    Recorder::on_sample(row, sample);
  }

  Inspection take() { return std::move(found_); }

 private:
  size_t request_at(const TokenPlace& place) const { return step().segments[place.sequence].request; }
  bool is_own(const TokenPlace& place) const { return !place.padding && request_at(place) == member_; }
  bool is_own(size_t row) const { return is_own(step().places[row]); }

  void note_claims(const RoutingInput& input, const Routing& routing, size_t own_row) {
    found_.pool = routing.pools[own_row];
    std::vector<Claim> by_expert(routing.experts);
    found_.demand.assign(routing.experts, 0);
    for (size_t row = 0; row < routing.tokens(); ++row) {
      const TokenPlace& place = input.places[row];
      for (const Bid& bid : routing.bids_of(row)) {
        if (bid.state != Bid::State::kUnused && routing.pools[row].id == found_.pool.id)
          ++found_.demand[bid.expert];
        if (!bid.granted()) continue;
        ++by_expert[bid.expert].rows;
        if (row == own_row || routing.pools[row].id != found_.pool.id) continue;
        by_expert[bid.expert].holders.push_back(
            {place.padding ? 0 : request_at(place), place.position, place.padding});
      }
    }
    found_.claims.clear();
    for (const Bid& bid : routing.bids_of(own_row))
      found_.claims.emplace_back(std::move(by_expert[bid.expert])).bid = bid;
  }

  std::span<const float> usual_;
  bool is_usual_ = false;
  size_t member_;
  Location focus_;
  size_t focus_layer_;
  size_t focus_step_ = 0;
  size_t top_k_;
  Inspection found_;
};

}  // namespace

Inspection inspect(const EngineTarget& target, std::span<const Member> members, const Conditions& conditions,
                   size_t member, Location focus, std::span<const float> usual) {
  Inspector inspector(target, members, member, focus, usual);
  Run run = target.run(members, conditions, inspector);
  Inspection found = inspector.take();
  found.trace = std::move(*std::ranges::find(run.traces, member, &Trace::member));
  return found;
}

}  // namespace cobatch
