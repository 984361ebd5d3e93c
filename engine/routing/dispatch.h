#pragma once

#include <cstdint>
#include <optional>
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

  // The same four tables in a device's memory.
  struct Tables {
    const uint32_t* expert_start;
    const uint32_t* source;
    const uint32_t* token_start;
    const Use* uses;
  };
  std::optional<Tables> resident{};  // if the device routed. The host then knows only token_start

  void assign(const Routing& routing);
  void assign_resident(const Tables& tables, size_t tokens, size_t top_k);

  size_t slots() const { return resident ? token_start.back() : source.size(); }
  std::span<const Use> uses_of(size_t token) const {
    return std::span(uses).subspan(token_start[token], token_start[token + 1] - token_start[token]);
  }
};

// Makes `mix` give each slot its token times the slot's weight, and leaves `dispatch` with weights of 1.
void move_weights_to_inputs(Dispatch& dispatch, Dispatch& mix);

}  // namespace cobatch
