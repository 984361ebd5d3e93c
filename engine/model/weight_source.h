#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/numerics/rounding.h"

namespace cobatch {

// What a tensor does, which decides the spread of its seeded values.
enum class Role : uint8_t { kMatrix, kEmbedding, kRouter, kNorm, kTiedNorm, kBias, kRouterBias };

struct TensorSpec {
  std::string name;
  std::vector<size_t> shape;
  Role role = Role::kMatrix;
};

// Fills whole rows with product operands, from a given row on. All leading axes count as rows. Thread-safe.
using RowReader = std::function<void(size_t first_row, std::span<Bf16> rows)>;

// Tensors by name. A missing one, or one of another shape, is an InputError.
class WeightSource {
 public:
  virtual ~WeightSource() = default;

  virtual RowReader matrix(const TensorSpec& spec) const = 0;
  virtual std::vector<float> vector(const TensorSpec& spec) const = 0;

  // A tensor that the model has no place for means that it would run as another model.
  virtual void refuse_unused(const std::set<std::string>& /*used*/) const {}
};

// The same values on every machine. A tensor's values follow from the seed and its name.
std::unique_ptr<WeightSource> seeded_weights(uint64_t seed);

// The safetensors of a Hugging Face folder, sharded or not.
std::unique_ptr<WeightSource> checkpoint_weights(const std::filesystem::path& folder);

}  // namespace cobatch
