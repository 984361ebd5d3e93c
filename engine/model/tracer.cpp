#include "engine/model/tracer.h"

namespace cobatch {

namespace {

constexpr size_t kCostToShow = 8;  // a value, in the multiply-adds of a tuned product

}  // namespace

Tracer::Tracer(Observer& observer, Ops& ops)
    : observer_(observer),
      ops_(ops),
      link_(ops.link()),
      team_(observer.takes_threads() ? ops.host_threads() : 1),
      scratch_(team_.size()) {}

void Tracer::begin(const Step& step) {
  step_ = &step;
  layer_ = 0;
  pending_.clear();  // of a step that threw
  if (link_ != nullptr) link_->recycle();
  observer_.on_step(step);
  widen();
}

void Tracer::set_layer(size_t layer) {
  constexpr size_t kMostStagedBytes = size_t{1} << 28;
  layer_ = static_cast<uint32_t>(layer);
  if (link_ == nullptr || link_->staged_bytes() < kMostStagedBytes) return;
  flush();
  link_->recycle();
}

void Tracer::flush() {
  if (link_ != nullptr) link_->wait();
  for (const auto& show_now : pending_) show_now();
  pending_.clear();
}

void Tracer::widen() {
  if (!pending_.empty()) flush();
  running_ = step_;
  watched_.clear();
  for (const Segment& segment : step_->segments) {
    if (!observer_.watches(segment.request)) continue;
    for (size_t row = segment.first_row; row < segment.first_row + segment.rows; ++row)
      watched_.push_back({row, row});
  }
}

void Tracer::narrow(const Step& inner, const std::vector<bool>& entering) {
  if (!pending_.empty()) flush();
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

std::vector<bool> Tracer::watched_rows() const {
  std::vector<bool> watched(running_->rows());
  for (const auto [row, running_row] : watched_) {
    if (running_row != kSkipping) watched[running_row] = true;
  }
  return watched;
}

void Tracer::show(TracePoint point, size_t width, ValuesOf values_of) {
  team_.run(watched_.size(), watched_.size() * width * kCostToShow, [&](size_t item, size_t thread) {
    const auto [row, running_row] = watched_[item];
    std::vector<float>& joined = scratch_[thread].joined;
    joined.clear();
    observer_.on_output(point, row,
                        running_row == kSkipping ? std::span<const float>() : values_of(running_row, joined));
  });
}

// A running row owns the items from first_of(row) up to first_of(row + 1). One fetch brings a segment's.
void Tracer::show_fetched(Op op, FunctionRef<size_t(size_t)> first_of,
                          FunctionRef<ConstRows(size_t, size_t)> fetch) {
  if (watched_.empty()) return;
  std::vector<std::span<const float>> values(running_->rows());
  for (const Segment& segment : running_->segments) {
    if (!observer_.watches(segment.request)) continue;
    const size_t end = segment.first_row + segment.rows;
    const size_t first = first_of(segment.first_row);
    const ConstRows copy = fetch(first, first_of(end) - first);
    for (size_t row = segment.first_row; row < end; ++row)
      values[row] = {copy[first_of(row) - first].data(), (first_of(row + 1) - first_of(row)) * copy.width};
  }
  pending_.emplace_back([this, point = TracePoint{layer_, op}, values = std::move(values)] {
    show(point, 0, [&](size_t row, std::vector<float>&) { return values[row]; });
  });
}

void Tracer::rows(Op op, ConstRows tensor) {
  if (link_ == nullptr) {
    show({layer_, op}, tensor.width, [&](size_t row, std::vector<float>&) { return tensor[row]; });
    return;
  }
  show_fetched(
      op, [](size_t row) { return row; },
      [&](size_t first, size_t count) { return link_->fetch(tensor.rows(first, count)); });
}

void Tracer::sampled_rows(Op op, ConstRows tensor) {
  for (size_t i = 0; i < tensor.count; ++i) {
    const size_t row = step_->sampled[i];
    if (!observer_.watches(step_->request_of(row))) continue;
    if (link_ == nullptr) {
      observer_.on_output({0, op}, row, tensor[i]);
    } else {
      pending_.emplace_back([this, op, row, copy = link_->fetch(tensor.rows(i, 1))] {
        observer_.on_output({0, op}, row, copy[0]);
      });
    }
  }
}

void Tracer::slots(Op op, ConstRows tensor, const Dispatch& dispatch, Ops& owner) {
  if (owner.link() != nullptr) {
    show_fetched(
        op, [&](size_t row) -> size_t { return dispatch.token_start[row]; },
        [&](size_t first, size_t count) { return link_->fetch_uses(tensor, dispatch, first, count); });
    return;
  }
  const size_t width = tensor.width * dispatch.uses.size() / std::max<size_t>(running_->rows(), 1);
  show({layer_, op}, width, [&](size_t row, std::vector<float>& joined) {
    for (const Dispatch::Use& use : dispatch.uses_of(row))
      joined.insert(joined.end(), tensor[use.slot].begin(), tensor[use.slot].end());
    return std::span<const float>(joined);
  });
}

void Tracer::routing(const RoutingInput& input, const Routing& routing, const Dispatch& dispatch) {
  show_routing(layer_, input, routing, [&](size_t row) { return dispatch.uses_of(row); });
}

void Tracer::routing(RoutingInput input, const DeviceLink::Routed& routed) {
  input.logits = link_->fetch(input.logits);
  pending_.emplace_back([this, layer = layer_, input, routed] {
    const auto [bids, tokens, top_k, stride] = routed.bids;
    const Routing routing{input.logits.width,
                          top_k,
                          {bids, bids + tokens * top_k},
                          std::vector(tokens, SlotPool{.tokens = tokens})};
    show_routing(layer, input, routing, [&](size_t row) { return routed.uses[row]; });
  });
}

void Tracer::show_routing(uint32_t layer, const RoutingInput& input, const Routing& routing,
                          FunctionRef<std::span<const Dispatch::Use>(size_t)> uses_of) {
  observer_.on_routing(input, routing);
  show({layer, Op::kChoice}, 0, [&](size_t row, std::vector<float>& joined) {
    for (const Bid& bid : routing.bids_of(row))
      joined.insert(joined.end(), {static_cast<float>(bid.expert), bid.score});
    return std::span<const float>(joined);
  });
  show({layer, Op::kSlots}, 0, [&](size_t row, std::vector<float>& joined) {
    for (const Dispatch::Use& use : uses_of(row))
      joined.insert(joined.end(), {static_cast<float>(use.expert), use.weight});
    return std::span<const float>(joined);
  });
}

void Tracer::cache(const KvPages& pages) {
  if (link_ == nullptr) {
    const size_t width = pages.shape.entry_values();
    show_cache(layer_, width, [&](const Segment& segment, size_t index, std::vector<Bf16>& entry) {
      entry.resize(width);
      ops_.load_kv(pages, segment, index, entry);
      return std::span<const Bf16>(entry);
    });
    return;
  }
  if (watched_.empty()) return;
  std::vector<RowsOf<const Bf16>> copies;
  copies.reserve(running_->segments.size());
  for (const Segment& segment : running_->segments)
    copies.push_back(observer_.watches(segment.request) ? link_->fetch_kv(pages, segment)
                                                        : RowsOf<const Bf16>());
  pending_.emplace_back([this, layer = layer_, copies = std::move(copies)] {
    show_cache(layer, 0, [&](const Segment& segment, size_t index, std::vector<Bf16>&) {
      return copies[&segment - running_->segments.data()][index];
    });
  });
}

void Tracer::show_cache(uint32_t layer, size_t width, EntryOf entry_of) {
  std::vector<const Segment*> segments;
  size_t entries = 0;
  for (const Segment& segment : running_->segments) {
    if (!observer_.watches(segment.request)) continue;
    segments.push_back(&segment);
    entries += segment.cached + segment.rows;
  }
  step_rows_.resize(running_->rows());
  for (const auto [row, running_row] : watched_) {
    if (running_row == kSkipping) {
      observer_.on_output({layer, Op::kKvRead}, row, {});
    } else {
      step_rows_[running_row] = row;
    }
  }
  team_.run(segments.size(), entries * width * kCostToShow, [&](size_t item, size_t thread) {
    const Segment& segment = *segments[item];
    for (size_t index = 0; index < segment.cached + segment.rows; ++index) {
      observer_.on_cache_entry(segment.request, index, entry_of(segment, index, scratch_[thread].entry));
      if (index >= segment.cached)
        observer_.on_cache_read({layer, Op::kKvRead}, step_rows_[segment.first_row + index - segment.cached]);
    }
  });
}

}  // namespace cobatch
