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

// A small table that the host and a device each need.
struct Mirrored {
  std::vector<float> host;
  Resident resident;
};

struct Linear {
  std::unique_ptr<Matrix> weights;  // null if the layer has no such product
  Resident bias;
};

// The two products of a feed-forward block, or of a stack of experts.
struct FeedForward {
  Linear up;  // outputs: [gate, up]
  Linear down;
};

// A norm that a layer does not have is empty.
struct Layer {
  Resident attention_norm;
  Linear qkv;  // outputs: [queries, keys, values], or [query latent, latent, turned key]
  Resident query_norm;
  Resident key_norm;
  Resident value_norm;
  Linear query_up;                   // from the query's latent to its heads
  std::unique_ptr<Matrix> absorb;    // one for each head: from its query to the latent
  std::unique_ptr<Matrix> value_up;  // and from the latent to its value
  Resident sinks;
  Linear attention_out;
  Resident attention_post_norm;

  Resident ffn_norm;
  Resident router_norm;  // with the next, in place of ffn_norm
  Resident expert_norm;
  Linear router;
  Mirrored router_bias;  // for the choice alone
  Mirrored expert_scales;
  bool experts_on_host = false;  // while the rest is on a device
  FeedForward experts;
  FeedForward mlp;  // the dense block or the shared expert
  Linear shared_gate;
  Resident mlp_post_norm;
  Resident combine_norm;
  Resident ffn_post_norm;
  float scale = 1.0F;  // of the layer's output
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

// Throws a RunError, before reading anything, if the model cannot fit in memory. If `ops` are a device's, the
// routed experts of the first `cpu_moe_layers` layers stay on the host.
Model load_model(const ModelConfig& config, const WeightSource& weights, Ops& ops, size_t cpu_moe_layers = 0,
                 bool with_experts = true);

// A stack of one routed expert.
FeedForward load_expert(const ModelConfig& config, const WeightSource& weights, Ops& ops, size_t layer,
                        uint32_t expert);

}  // namespace cobatch
