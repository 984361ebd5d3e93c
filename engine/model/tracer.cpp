#include "engine/model/tracer.h"

namespace cobatch {

void Tracer::begin(const Step& step) {
  step_ = &step;
  layer_ = 0;
  observer_.on_step(step);
  widen();
}

void Tracer::widen() {
  running_ = step_;
  watched_.clear();
  for (const Segment& segment : step_->segments) {
    if (!observer_.watches(segment.request)) continue;
    for (size_t row = segment.first_row; row < segment.first_row + segment.rows; ++row)
      watched_.push_back({row, row});
  }
}

void Tracer::narrow(const Step& inner, const std::vector<bool>& entering) {
  running_ = &inner;
  size_t row = 0;
  size_t entered = 0;
  for (Watched& watched : watched_) {
    for (; row < watched.row; ++row) entered += entering[row] ? 1 : 0;
    watched.running_row = entering[row] ? entered : kSkipping;
    const float flag = entering[row] ? 1.0F : 0.0F;
    observer_.on_output({layer_, Op::kDepthChoice}, row, {&flag, 1});
  }
}

void Tracer::show(Op op, FunctionRef<std::span<const float>(size_t)> values_of) {
  for (const auto [row, running_row] : watched_) {
    joined_.clear();
    observer_.on_output({layer_, op}, row,
                        running_row == kSkipping ? std::span<const float>() : values_of(running_row));
  }
}

void Tracer::rows(Op op, ConstRows tensor) {
  show(op, [&](size_t row) { return tensor[row]; });
}

void Tracer::sampled_rows(Op op, ConstRows tensor) {
  for (size_t i = 0; i < tensor.count; ++i) {
    const size_t row = step_->sampled[i];
    if (observer_.watches(step_->request_of(row))) observer_.on_output({0, op}, row, tensor[i]);
  }
}

void Tracer::slots(Op op, ConstRows tensor, const Dispatch& dispatch) {
  show(op, [&](size_t row) {
    for (const Dispatch::Use& use : dispatch.uses_of(row))
      joined_.insert(joined_.end(), tensor[use.slot].begin(), tensor[use.slot].end());
    return std::span<const float>(joined_);
  });
}

void Tracer::routing(const RoutingInput& input, const Routing& routing, const Dispatch& dispatch) {
  observer_.on_routing(input, routing);
  show(Op::kChoice, [&](size_t row) {
    for (const Bid& bid : routing.bids_of(row))
      joined_.insert(joined_.end(), {static_cast<float>(bid.expert), bid.score});
    return std::span<const float>(joined_);
  });
  show(Op::kSlots, [&](size_t row) {
    for (const Dispatch::Use& use : dispatch.uses_of(row))
      joined_.insert(joined_.end(), {static_cast<float>(use.expert), use.weight});
    return std::span<const float>(joined_);
  });
}

void Tracer::cache(const KvPages& pages) {
  entry_.resize(2 * pages.shape.width());
  const Segment* current = nullptr;
  size_t index = 0;
  for (const auto [row, running_row] : watched_) {
    if (running_row == kSkipping) {
      observer_.on_output({layer_, Op::kKvRead}, row, {});
      continue;
    }
    const Segment& segment = running_->segments[running_->places[running_row].sequence];
    if (&segment != current) index = 0;
    current = &segment;
    for (; index <= segment.cached + running_row - segment.first_row; ++index) {
      ops_.load_kv(pages, segment, index, entry_);
      observer_.on_cache_entry(index, entry_);
    }
    observer_.on_cache_read({layer_, Op::kKvRead}, row);
  }
}

}  // namespace cobatch
