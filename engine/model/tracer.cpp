#include "engine/model/tracer.h"

namespace cobatch {

void Tracer::begin(const Step& step) {
  step_ = &step;
  layer_ = 0;
  observer_.on_step(step);
  watched_rows_.clear();
  for (const Segment& segment : step.segments) {
    if (!observer_.watches(segment.request)) continue;
    for (size_t row = 0; row < segment.rows; ++row) watched_rows_.push_back(segment.first_row + row);
  }
}

void Tracer::rows(Op op, ConstRows tensor) {
  for (const size_t row : watched_rows_) observer_.on_output({layer_, op}, row, tensor[row]);
}

void Tracer::sampled_rows(Op op, ConstRows tensor) {
  for (size_t i = 0; i < tensor.count; ++i) {
    const size_t row = step_->sampled[i];
    if (observer_.watches(step_->request_of(row))) observer_.on_output({0, op}, row, tensor[i]);
  }
}

void Tracer::slots(Op op, ConstRows tensor, const Dispatch& dispatch) {
  for (const size_t row : watched_rows_) {
    joined_.clear();
    for (const Dispatch::Use& use : dispatch.uses_of(row)) {
      joined_.insert(joined_.end(), tensor[use.slot].begin(), tensor[use.slot].end());
    }
    observer_.on_output({layer_, op}, row, joined_);
  }
}

void Tracer::routing(const RoutingInput& input, const Routing& routing, const Dispatch& dispatch) {
  observer_.on_routing(input, routing);
  const auto join = [&](uint32_t expert, float value) {
    joined_.insert(joined_.end(), {static_cast<float>(expert), value});
  };
  for (const size_t row : watched_rows_) {
    joined_.clear();
    for (const Bid& bid : routing.bids_of(row)) join(bid.expert, bid.score);
    observer_.on_output({layer_, Op::kChoice}, row, joined_);
    joined_.clear();
    for (const Dispatch::Use& use : dispatch.uses_of(row)) join(use.expert, use.weight);
    observer_.on_output({layer_, Op::kSlots}, row, joined_);
  }
}

void Tracer::cache(const KvPages& pages) {
  entry_.resize(2 * pages.shape.width());
  for (const Segment& segment : step_->segments) {
    if (!observer_.watches(segment.request)) continue;
    for (size_t index = 0; index < segment.cached + segment.rows; ++index) {
      ops_.load_kv(pages, segment, index, entry_);
      observer_.on_cache_entry({layer_, Op::kKvRead}, segment, index, entry_);
    }
  }
}

}  // namespace cobatch
