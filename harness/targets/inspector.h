#pragma once

#include <map>
#include <vector>

#include "harness/targets/engine_target.h"

namespace cobatch {

// A token of a batch.
struct Holder {
  size_t member;
  size_t position;
  bool padding;
};

// How a token's bid for one expert went.
struct Claim {
  Bid bid;
  std::vector<Holder> holders;  // the other tokens of this step that got the same pool's slots
  size_t rows = 0;              // that the expert had in this step
};

// What an explanation needs of one request, beyond hashes.
struct Inspection {
  // At the focus:
  std::vector<float> values;
  size_t step_rows = 0;
  size_t step_requests = 0;
  size_t sampled_rows = 0;
  SlotPool pool;
  std::vector<Claim> claims;
  std::vector<size_t> demand;  // bids for each expert in that pool

  struct Choice {
    std::vector<uint32_t> experts;  // ascending
    std::vector<float> logits;
  };
  std::map<std::pair<size_t, size_t>, Choice> choices;  // by position and layer
  std::vector<Sample> samples;
  Trace trace;
};

// `usual` is what the focus held in the baseline, if that is known.
Inspection inspect(const EngineTarget& target, std::span<const Member> members, const Conditions& conditions,
                   size_t member, Location focus, std::span<const float> usual = {});

}  // namespace cobatch
