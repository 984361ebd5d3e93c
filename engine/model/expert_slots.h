// What the experts make of the rows in their slots, wherever that is computed.
#pragma once

#include "engine/model/model.h"

namespace cobatch {

// Grows the buffer if it must, and then loses its content.
Rows reserve_rows(Ops& ops, Buffer& buffer, size_t rows, size_t width);

struct ExpertCall {
  ConstRows x;
  ExpertInput input;
  const Dispatch& dispatch;
};

struct SlotBuffers {
  Buffer& up;
  Buffer& activated;
  Buffer& down;
};

// A row for each slot.
struct SlotRows {
  Rows up;
  Rows activated;
  Rows down;
};

SlotRows reserve_slots(Ops& ops, const ModelConfig& config, size_t slots, const SlotBuffers& buffers);

SlotRows run_slots(Ops& ops, const ModelConfig& config, const FeedForward& experts, const ExpertCall& call,
                   const SlotBuffers& buffers);

// Runs the routed experts somewhere else than in the forward pass's own calls. All memory is the host's.
class ExpertService {
 public:
  struct Answer {
    SlotRows slots;            // only the rows of watched tokens are sure to be filled
    ConstRows terms;           // the rows to combine,
    const Dispatch& dispatch;  // and by what table
  };

  virtual ~ExpertService() = default;

  // The rank at which each expert is at home.
  virtual RankHomes homes() const = 0;

  // `watched` has an entry for each token. The answer holds until the next call.
  virtual Answer run(Ops& ops, size_t step, size_t layer, const ExpertCall& call,
                     const std::vector<bool>& watched) = 0;
};

}  // namespace cobatch
