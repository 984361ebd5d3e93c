#pragma once

#include <set>
#include <string>
#include <vector>

#include "engine/base/function_ref.h"
#include "engine/model/model.h"

namespace cobatch {

// A matrix that the model calls for. Nothing of it is looked up until `open`.
struct MatrixRequest {
  enum class Use : uint8_t { kProduct, kEmbedding, kExperts };

  MatrixShape shape;
  WeightFormat format;
  Use use = Use::kProduct;
  size_t layer = 0;  // of experts
  FunctionRef<MatrixSource()> open;
};

// What becomes of the tensors of a model: they are loaded, or only counted or checked.
class Keeper {
 public:
  virtual ~Keeper() = default;

  virtual std::unique_ptr<Matrix> matrix(const MatrixRequest& request) = 0;

  // `expert_layer` is set for the biases of routed experts.
  virtual Resident vector(std::span<const float> /*values*/, std::optional<size_t> /*expert_layer*/) {
    return {};
  }
};

// Joins named tensors into the matrices and vectors of the forward pass.
class Tensors {
 public:
  // A tensor by its name without ".weight", with its number of outputs.
  struct Part {
    std::string name;
    size_t outputs;
    std::function<size_t(size_t)> stored_row{};
  };

  Tensors(const ModelConfig& config, const WeightSource& weights, Keeper& keeper)
      : config_(config), weights_(weights), keeper_(keeper) {}

  std::vector<float> values(const TensorSpec& spec);
  Resident keep(std::span<const float> values) { return keeper_.vector(values, std::nullopt); }
  Resident norm(const std::string& name, size_t size, Role role = Role::kNorm) {
    return keep(values({name + ".weight", {size}, role}));
  }

  // The parts' outputs, one part after another. Only products of the layers may be in FP8.
  std::unique_ptr<Matrix> join(const std::vector<Part>& parts, size_t inputs, Role role = Role::kMatrix,
                               bool in_layer = true);
  Linear linear(const std::vector<Part>& parts, size_t inputs, bool biased = false,
                Role role = Role::kMatrix);

  // A stack of these routed experts of a layer. `prefix` starts the names of its tensors.
  FeedForward experts(const std::string& prefix, size_t layer, std::span<const uint32_t> which);

  // Cuts latent attention's [heads][key, value][latent] into the stacks `absorb` and `value_up`.
  void split_latent(const std::string& name, Layer& layer);

  const std::set<std::string>& used() const { return used_; }
  double vector_values() const { return vector_values_; }

 private:
  TensorSpec spec_of(const Part& part, size_t inputs, Role role, bool in_layer) const;
  WeightFormat common_format(const std::vector<TensorSpec>& specs) const;
  RowReader open(const TensorSpec& spec, WeightFormat format);
  RowReader open_joined(const std::vector<TensorSpec>& specs, WeightFormat format);
  Linear separate_experts(const std::string& block, const std::vector<std::string_view>& names,
                          MatrixShape shape, size_t layer, std::span<const uint32_t> which);
  Linear stacked_experts(const std::string& name, bool gated, MatrixShape shape, size_t layer,
                         std::span<const uint32_t> which);

  const ModelConfig& config_;
  const WeightSource& weights_;
  Keeper& keeper_;
  std::set<std::string> used_;
  double vector_values_ = 0;
};

}  // namespace cobatch
