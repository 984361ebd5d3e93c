#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <numeric>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/model/config.h"

namespace cobatch {

// What a tensor does, which decides the spread of its seeded values.
enum class Role : uint8_t { kMatrix, kEmbedding, kRouter, kNorm, kTiedNorm, kRouterNorm, kBias, kRouterBias };

// A tensor as the model wants it: [outputs][inputs] for a matrix, after any leading axes.
struct TensorSpec {
  std::string name;
  std::vector<size_t> shape;
  Role role = Role::kMatrix;
  WeightFormat format{};  // that the config suggests
  // How a checkpoint departs from that. It may have the last two axes swapped, unless it is coded, and
  // `stored_row` gives its number for a row, or for an element of a vector.
  bool transposed = false;
  std::function<size_t(size_t)> stored_row{};

  size_t size() const { return std::reduce(shape.begin(), shape.end(), size_t{1}, std::multiplies()); }
};

// Fills whole rows in the tensor's format, from a given row on. All leading axes count as rows. Thread-safe.
using RowReader = std::function<void(size_t first_row, std::span<Bf16> rows)>;

// Tensors by name. A missing one, or one of another shape, is an InputError.
class WeightSource {
 public:
  virtual ~WeightSource() = default;

  virtual WeightFormat format(const TensorSpec& spec) const { return spec.format; }
  virtual RowReader matrix(const TensorSpec& spec) const = 0;
  virtual std::vector<float> vector(const TensorSpec& spec) const = 0;

  // A tensor that the model has no place for means that it would run as another model.
  virtual void refuse_unused(const std::set<std::string>& /*used*/) const {}
};

// Gives a reader's rows as operands.
RowReader expanded(RowReader read, WeightFormat format, size_t inputs);

// The same values on every machine. A tensor's values follow from the seed and its name.
std::unique_ptr<WeightSource> seeded_weights(uint64_t seed);

// The safetensors of a Hugging Face folder, sharded or not. Shards that hold only layers or towers which
// the config leaves out may be absent.
std::unique_ptr<WeightSource> checkpoint_weights(const std::filesystem::path& folder,
                                                 const ModelConfig& config);

}  // namespace cobatch
