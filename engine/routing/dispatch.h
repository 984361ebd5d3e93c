#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/routing/procedure.h"

namespace cobatch {

// The granted bids, laid out for the expert kernels: one slot per bid, grouped by expert.
struct Dispatch {
  struct Use {
    uint32_t expert;
    uint32_t slot;
    float weight;
  };

  std::vector<uint32_t> expert_start;  // [experts + 1], into the slots
  std::vector<uint32_t> source;        // [slots], the token in each
  std::vector<uint32_t> token_start;   // [tokens + 1], into uses
  std::vector<Use> uses;               // token by token, in ascending expert number

  void assign(const Routing& routing);

  size_t slots() const { return source.size(); }
  std::span<const Use> uses_of(size_t token) const {
    return std::span(uses).subspan(token_start[token], token_start[token + 1] - token_start[token]);
  }
};

}  // namespace cobatch
