#pragma once

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "engine/base/rows.h"
#include "engine/numerics/random.h"

namespace cobatch {

// A seeded stream of test data.
class Draws {
 public:
  explicit Draws(uint64_t seed) : random_(seed) {}

  size_t between(size_t least, size_t most) { return least + random_.below(next_++, most - least + 1); }
  bool coin() { return between(0, 1) == 1; }
  float value() { return 2 * random_.unit(next_++) - 1; }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, choices.size() - 1)];
  }

  // Over many magnitudes, so that the order of a sum shows in its bits.
  std::vector<float> values(size_t count) {
    std::vector<float> drawn(count);
    for (float& item : drawn) {
      item = value();
      item /= static_cast<float>(1U << between(0, 7));
    }
    return drawn;
  }

  std::vector<Token> tokens(size_t count, size_t vocab) {
    std::vector<Token> drawn(count);
    for (Token& token : drawn) token = static_cast<Token>(between(0, vocab - 1));
    return drawn;
  }

 private:
  Random random_;
  uint64_t next_ = 0;
};

inline std::vector<uint32_t> bits(std::span<const float> values) {
  std::vector<uint32_t> all(values.size());
  std::ranges::transform(values, all.begin(), [](float value) { return bits_of(value); });
  return all;
}

}  // namespace cobatch
