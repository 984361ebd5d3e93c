#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/base/files.h"
#include "engine/numerics/rounding.h"

namespace cobatch {

// One tensor of a safetensors file.
struct StoredTensor {
  std::shared_ptr<const InputFile> file;
  std::string name;
  std::string dtype;
  std::vector<size_t> shape;
  size_t offset = 0;  // from the start of the file
  size_t bytes = 0;

  // Throws an InputError unless the values are bf16, f16 or f32, as the next two need.
  void check_float() const;
  void read(size_t first, std::span<float> values) const;
  void read_operands(size_t first, std::span<Bf16> values) const;
};

using StoredTensors = std::map<std::string, StoredTensor>;

// Reads the header, and checks that its tensors fill the rest of the file exactly.
StoredTensors read_safetensors(const std::filesystem::path& path);

}  // namespace cobatch
