#pragma once

#include <span>

namespace cobatch {

// Which of the keys up to its own a query sees.
struct Sight {
  size_t window = 0;  // the last so many, its own included; 0 for all
  size_t chunk = 0;   // those of its own run of so many positions; 0 for all

  bool operator==(const Sight&) const = default;

  constexpr size_t first_key(size_t position) const {
    if (chunk > 0) return position / chunk * chunk;
    return window > 0 && position >= window ? position + 1 - window : 0;
  }
};

struct AttentionRule {
  float scale = 1.0F;
  Sight sight{};
  std::span<const float> sinks{};  // empty or [heads]: a score that enters only the softmax's denominator

  bool is_plain() const { return sight == Sight{} && sinks.empty(); }
};

}  // namespace cobatch
