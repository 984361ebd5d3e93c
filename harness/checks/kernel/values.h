// Inputs that make the order of additions visible. Rounding to 16 bits hides nearly every change of order in
// a sum of random terms.
#pragma once

#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "engine/numerics/random.h"
#include "engine/numerics/rounding.h"

namespace cobatch::kernel {

// Of either sign, with exponents from `low` to `high`. Sums of a narrow range can be exact in any order.
inline void draw_wide(Random random, int low, int high, std::span<float> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    const uint64_t bits = random.bits(i);
    const uint32_t exponent = 127 + low + static_cast<int>(((bits >> 32) * (high - low + 1)) >> 32);
    values[i] = float_of((static_cast<uint32_t>(bits) & 0x807fffffU) | exponent << 23);
  }
}

// For sums of squares, where nothing cancels: one early 4 among values whose squares are just under half of
// the last place of 16. The sum loses exactly those that join the large square one at a time.
inline void draw_spike(Random random, std::span<float> values) {
  draw_wide(random, -11, -11, values);
  values[random.fork("place").below(0, values.size() / 8 + 1)] = 4;
}

// Positions of a sum, matched at random. If one factor is equal at both positions of each pair and the other
// is opposite, the true sum is zero, and the computed sum is nothing but rounding.
class Pairing {
 public:
  explicit Pairing(size_t size) : order_(size) {
    std::iota(order_.begin(), order_.end(), 0);
    for (size_t i = size; i > 1; --i) std::swap(order_[i - 1], order_[Random(size).below(i, i)]);
  }

  // Ranks 2p and 2p + 1 are pair p.
  size_t position(size_t rank) const { return order_[rank]; }

  void make_equal(std::span<float> values) const {
    for (size_t i = 1; i < order_.size(); i += 2) values[order_[i]] = values[order_[i - 1]];
  }
  void make_opposite(std::span<float> values) const {
    for (size_t i = 1; i < order_.size(); i += 2) values[order_[i]] = -values[order_[i - 1]];
    if (order_.size() % 2 == 1) values[order_.back()] = 0;
  }

 private:
  std::vector<uint32_t> order_;
};

// A result in float64. Rounding errors are in proportion to `spread`: for a sum, the length of the vector of
// its terms.
struct Exact {
  double value = 0;
  double spread = 0;
};

inline Exact exact_dot(std::span<const float> a, std::span<const float> b) {
  Exact sum;
  for (size_t i = 0; i < a.size(); ++i) {
    const double term = static_cast<double>(a[i]) * b[i];
    sum.value += term;
    sum.spread += term * term;
  }
  return {sum.value, std::sqrt(sum.spread)};
}

}  // namespace cobatch::kernel
