#pragma once

#include <memory>
#include <vector>

#include "engine/kernels/ops.h"
#include "engine/model/config.h"
#include "engine/model/weight_source.h"

namespace cobatch {

// Values in the memory of the kernels that read them.
class Resident {
 public:
  Resident() = default;
  Resident(std::span<const float> values, Ops& ops);

  bool empty() const { return storage_.bytes() == 0; }
  operator std::span<const float>() const { return {storage_.as<float>(), storage_.bytes() / sizeof(float)}; }

 private:
  Buffer storage_;
};

struct Linear {
  std::unique_ptr<Matrix> weights;  // null if the layer has no such product
  Resident bias;
};

struct Layer {
  Resident attention_norm;
  Linear qkv;  // outputs: [queries, keys, values]
  Resident query_norm;
  Resident key_norm;
  Linear attention_out;

  Resident ffn_norm;
  Linear router;
  std::vector<float> router_bias;  // for the choice alone
  Resident resident_router_bias;
  bool experts_on_host = false;       // while the rest is on a device
  std::unique_ptr<Matrix> expert_up;  // outputs: [gate, up]
  std::unique_ptr<Matrix> expert_down;
  Linear mlp_up;  // the dense block or the shared expert; outputs: [gate, up]
  Linear mlp_down;
  Linear shared_gate;
};

// Packed weights. They never change, so any number of engines can share them.
struct Model {
  ModelConfig config;
  std::unique_ptr<Matrix> embedding;
  std::vector<Layer> layers;
  Resident final_norm;
  std::unique_ptr<Matrix> untied_head;

  struct Copies;
  std::shared_ptr<Copies> copies;  // see placed_model.h

  const Matrix& head() const { return untied_head ? *untied_head : *embedding; }
};

// Checks that the weights are exactly the tensors that the config calls for, without reading a matrix.
void check_tensors(const ModelConfig& config, const WeightSource& weights);

double count_parameters(const ModelConfig& config);

// Throws a RunError, before reading anything, if the model cannot fit in memory. If `ops` are a device's, the
// routed experts of the first `cpu_moe_layers` layers stay on the host.
Model load_model(const ModelConfig& config, const WeightSource& weights, Ops& ops, size_t cpu_moe_layers = 0);

}  // namespace cobatch
