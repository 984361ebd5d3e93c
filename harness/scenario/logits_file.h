#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace cobatch {

// Router logits that a user dumped from their own system.
struct DumpedLogits {
  static constexpr size_t kMaxValues = size_t{1} << 27;

  std::vector<size_t> shape;  // [tokens][experts], or [sequences][length][experts]
  std::vector<float> values;
  std::vector<float> bias;     // empty or [experts]
  std::vector<float> padding;  // empty or [tokens]; not zero for padding

  size_t experts() const { return shape.back(); }
  size_t tokens() const { return values.size() / experts(); }
};

// Reads JSON, .npy or safetensors, by the file's ending. `name` is the key or tensor that holds the logits.
DumpedLogits read_logits(const std::filesystem::path& path, const std::optional<std::string>& name);

}  // namespace cobatch
