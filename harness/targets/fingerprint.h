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

  Hash hash() const { return {weights_sum_, config_hash_}; }

 private:
  std::shared_ptr<const WeightSource> weights_;
  uint64_t config_hash_;
  mutable std::atomic<uint64_t> weights_sum_ = 0;
};

}  // namespace cobatch
