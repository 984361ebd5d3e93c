#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace cobatch {

// XXH3, 128 bits.
struct Hash {
  uint64_t low = 0;
  uint64_t high = 0;

  auto operator<=>(const Hash&) const = default;
  std::string hex() const;
};

Hash hash_bytes(std::span<const std::byte> bytes);

// The hash of all that was added since the last reset, as one run of bytes.
class Hasher {
 public:
  Hasher();
  ~Hasher();

  void reset();
  void add(std::span<const std::byte> bytes);
  void add(const Hash& hash) { add(std::as_bytes(std::span(&hash, 1))); }
  Hash digest() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cobatch
