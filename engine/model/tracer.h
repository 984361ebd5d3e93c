#pragma once

#include <vector>

#include "engine/base/function_ref.h"
#include "engine/kernels/ops.h"
#include "engine/model/trace.h"

namespace cobatch {

// Cuts the tensors of a step into the rows of watched requests, and hands those to the observer.
class Tracer {
 public:
  Tracer(Observer& observer, Ops& ops) : observer_(observer), ops_(ops) {}

  void begin(const Step& step);
  void set_layer(size_t layer) { layer_ = static_cast<uint32_t>(layer); }

  // Until widen(), tensors hold only the rows of `inner`. A token that skips them gets empty records.
  void narrow(const Step& inner, const std::vector<bool>& entering);
  void widen();

  void rows(Op op, ConstRows tensor);          // [step rows]
  void sampled_rows(Op op, ConstRows tensor);  // [step.sampled]

  // A token's row is that of each of its slots, in ascending expert number.
  void slots(Op op, ConstRows tensor, const Dispatch& dispatch);

  // kChoice: (expert, score) of each bid, best first. kSlots: (expert, weight) of each granted one.
  void routing(const RoutingInput& input, const Routing& routing, const Dispatch& dispatch);

  void cache(const KvPages& pages);

 private:
  static constexpr size_t kSkipping = SIZE_MAX;

  struct Watched {
    size_t row;          // of the step
    size_t running_row;  // of the tensors
  };

  void show(Op op, FunctionRef<std::span<const float>(size_t)> values_of);

  Observer& observer_;
  Ops& ops_;
  const Step* step_ = nullptr;
  const Step* running_ = nullptr;
  uint32_t layer_ = 0;
  std::vector<Watched> watched_;
  std::vector<float> joined_;
  std::vector<Bf16> entry_;
};

}  // namespace cobatch
