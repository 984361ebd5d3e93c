#include "harness/targets/program/protocol.h"

#include <fmt/format.h>

#include <charconv>

namespace cobatch::protocol {

std::string write_logits(std::span<const float> logits) {
  return fmt::format(
      "{:02x}",
      fmt::join(std::span(reinterpret_cast<const uint8_t*>(logits.data()), logits.size_bytes()), ""));
}

std::vector<float> read_logits(const nlohmann::json& json, size_t vocab) {
  constexpr size_t kDigits = 2 * sizeof(float);
  std::vector<float> logits;
  if (json.is_string()) {
    const auto& digits = json.get_ref<const std::string&>();
    for (size_t at = 0; at < digits.size(); at += kDigits) {
      const char* end = digits.data() + std::min(at + kDigits, digits.size());
      uint32_t bits = 0;
      if (std::from_chars(digits.data() + at, end, bits, 16).ptr - digits.data() !=
          static_cast<ptrdiff_t>(at + kDigits))
        throw InputError("'logits' must have {} hex digits for each value", kDigits);
      logits.push_back(std::bit_cast<float>(__builtin_bswap32(bits)));
    }
  } else {
    decode(json, logits, "logits");
  }
  if (logits.size() != vocab)
    throw InputError("a token has {} logits, and the vocabulary {}", logits.size(), vocab);
  return logits;
}

}  // namespace cobatch::protocol
