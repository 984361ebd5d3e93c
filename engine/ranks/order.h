// What one rank is asked to do for one layer, and how it does it.
#pragma once

#include "engine/model/expert_slots.h"
#include "engine/ranks/message.h"

namespace cobatch {

struct RankOrder {
  struct Slot {
    uint32_t expert;
    uint32_t input;  // its row of `inputs`
    uint32_t sum;    // the row of the reply that it is added to, or kUnsummed
    float weight;
    uint32_t traced;  // 1 if all its tensors must come back
  };
  static constexpr uint32_t kUnsummed = UINT32_MAX;

  std::vector<uint32_t> held;  // the experts that this rank has now, ascending
  std::vector<Slot> slots;     // in ascending expert number
  std::vector<Bf16> inputs;    // [rows][hidden]. A product would round them so anyway

  RankMessage pack() const { return pack_arrays(held, slots, inputs); }
  static RankOrder unpack(const RankMessage& message);
};

struct RankReply {
  std::vector<float> rows;    // [slots, or sums][hidden]
  std::vector<float> traces;  // up, activated and down of each traced slot

  RankMessage pack() const { return pack_arrays(rows, traces); }
  static RankReply unpack(const RankMessage& message);
};

// A rank's side of the work. It keeps its buffers from order to order.
class OrderFiller {
 public:
  // `experts` is a stack of all, of which only those held need be there.
  RankReply fill(Ops& ops, const ModelConfig& config, const FeedForward& experts, const RankOrder& order);

 private:
  Buffer up_;
  Buffer activated_;
  Buffer down_;
};

}  // namespace cobatch
