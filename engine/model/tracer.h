#pragma once

#include <functional>
#include <vector>

#include "engine/base/function_ref.h"
#include "engine/base/team.h"
#include "engine/kernels/ops.h"
#include "engine/model/trace.h"

namespace cobatch {

// Cuts the tensors of a step into the rows of watched requests, and hands those to the observer. A
// device's rows are copied back while it works on, and reach the observer in the same order at the next
// flush.
class Tracer {
 public:
  Tracer(Observer& observer, Ops& ops);

  void begin(const Step& step);
  void set_layer(size_t layer);

  // Waits for the device, if there is one.
  void flush();

  // Until widen(), tensors hold only the rows of `inner`. A token that skips them gets empty records.
  void narrow(const Step& inner, const std::vector<bool>& entering);
  void widen();

  std::vector<bool> watched_rows() const;  // of the tensors

  void rows(Op op, ConstRows tensor);          // [step rows]
  void sampled_rows(Op op, ConstRows tensor);  // [step.sampled]

  // A token's row is that of each of its slots, in ascending expert number. `owner` made the tensor.
  void slots(Op op, ConstRows tensor, const Dispatch& dispatch, Ops& owner);

  // kChoice: (expert, score) of each bid, best first. kSlots: (expert, weight) of each granted one.
  void routing(const RoutingInput& input, const Routing& routing, const Dispatch& dispatch);
  void routing(RoutingInput input, const DeviceLink::Routed& routed);

  void cache(const KvPages& pages);

 private:
  static constexpr size_t kSkipping = SIZE_MAX;

  struct Watched {
    size_t row;          // of the step
    size_t running_row;  // of the tensors
  };

  // By running row. Values that do not lie together are joined in the given vector, which starts empty.
  using ValuesOf = FunctionRef<std::span<const float>(size_t, std::vector<float>&)>;
  using EntryOf = FunctionRef<std::span<const Bf16>(const Segment&, size_t, std::vector<Bf16>&)>;

  struct alignas(64) Scratch {
    std::vector<float> joined;
    std::vector<Bf16> entry;
  };

  void show(TracePoint point, size_t width, ValuesOf values_of);
  void show_fetched(Op op, FunctionRef<size_t(size_t)> first_of,
                    FunctionRef<ConstRows(size_t, size_t)> fetch);
  void show_routing(uint32_t layer, const RoutingInput& input, const Routing& routing,
                    FunctionRef<std::span<const Dispatch::Use>(size_t)> uses_of);
  void show_cache(uint32_t layer, size_t width, EntryOf entry_of);

  Observer& observer_;
  Ops& ops_;
  DeviceLink* link_;
  Team team_;
  std::vector<Scratch> scratch_;  // by thread
  const Step* step_ = nullptr;
  const Step* running_ = nullptr;
  uint32_t layer_ = 0;
  std::vector<Watched> watched_;
  std::vector<size_t> step_rows_;  // of the watched running rows
  // Until the flush. Nothing above that they read changes before.
  std::vector<std::function<void()>> pending_;
};

}  // namespace cobatch
