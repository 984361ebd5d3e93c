#pragma once

#include <memory>
#include <vector>

#include "engine/kernels/ops.h"
#include "engine/model/config.h"
#include "engine/model/weight_source.h"

namespace cobatch {

struct Linear {
  std::unique_ptr<Matrix> weights;  // null if the layer has no such product
  std::vector<float> bias;
};

struct Layer {
  std::vector<float> attention_norm;
  Linear qkv;  // outputs: [queries, keys, values]
  std::vector<float> query_norm;
  std::vector<float> key_norm;
  Linear attention_out;

  std::vector<float> ffn_norm;
  Linear router;
  std::vector<float> router_bias;     // for the choice alone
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
  std::vector<float> final_norm;
  std::unique_ptr<Matrix> untied_head;

  const Matrix& head() const { return untied_head ? *untied_head : *embedding; }
};

// Checks that the weights are exactly the tensors that the config calls for, without reading a matrix.
void check_tensors(const ModelConfig& config, const WeightSource& weights);

double count_parameters(const ModelConfig& config);

// Throws a RunError, before reading anything, if the model cannot fit in memory.
Model load_model(const ModelConfig& config, const WeightSource& weights, Ops& ops);

}  // namespace cobatch
