#pragma once

#include <atomic>

#include "engine/model/config.h"
#include "engine/model/weight_source.h"
#include "harness/record/hash.h"

namespace cobatch {

// Hashes a model's values as they are loaded through it. The name, the sharding and the order of reading do
// not count.
class ModelFingerprint final : public WeightSource {
 public:
  ModelFingerprint(const ModelConfig& config, std::shared_ptr<const WeightSource> weights);

  WeightFormat format(const TensorSpec& spec) const override { return weights_->format(spec); }
  RowReader matrix(const TensorSpec& spec) const override;
  std::vector<float> vector(const TensorSpec& spec) const override;

  Hash hash() const { return {matrix_sum_ + vector_sum_, config_hash_}; }

  // Matrices that are loaded elsewhere count through these.
  uint64_t of_matrices() const { return matrix_sum_; }
  void add_matrices(uint64_t sum) { matrix_sum_ += sum; }

 private:
  std::shared_ptr<const WeightSource> weights_;
  uint64_t config_hash_;
  mutable std::atomic<uint64_t> matrix_sum_ = 0;
  mutable std::atomic<uint64_t> vector_sum_ = 0;
};

}  // namespace cobatch
