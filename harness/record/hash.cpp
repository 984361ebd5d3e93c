#include "harness/record/hash.h"

#include <fmt/core.h>
#include <xxhash.h>

#ifndef XXH_INLINE_ALL
#include <xxh_x86dispatch.h>  // renames the calls below
#endif

namespace cobatch {
namespace {

// The library's dispatchers leave the upper halves of the vector registers in use, after which all SSE code
// runs several times slower.
void leave_vectors() {
#ifndef XXH_INLINE_ALL
  if (__builtin_cpu_supports("avx")) asm volatile("vzeroupper");
#endif
}

Hash convert(XXH128_hash_t hash) {
  leave_vectors();
  return {hash.low64, hash.high64};
}

}  // namespace

std::string Hash::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

Hash hash_bytes(std::span<const std::byte> bytes) {
  return convert(XXH3_128bits(bytes.data(), bytes.size()));
}

struct Hasher::State {
  XXH3_state_t xxh;
};

Hasher::Hasher() : state_(std::make_unique<State>()) { reset(); }
Hasher::~Hasher() = default;

void Hasher::reset() { XXH3_128bits_reset(&state_->xxh); }
void Hasher::add(std::span<const std::byte> bytes) {
  XXH3_128bits_update(&state_->xxh, bytes.data(), bytes.size());
  leave_vectors();
}
Hash Hasher::digest() const { return convert(XXH3_128bits_digest(&state_->xxh)); }

}  // namespace cobatch
