// The readers of a config's parts. A family takes part in a feature if its defaults have that feature's key.
#pragma once

#include "engine/model/config.h"
#include "engine/model/config_keys.h"

namespace cobatch {

// Well above any published model.
constexpr size_t kMaxLayers = 1024;
constexpr size_t kMaxWidth = 262'144;
constexpr size_t kMaxHeads = 1024;
constexpr size_t kMaxHeadDim = 1024;
constexpr size_t kMaxExperts = 16'384;
constexpr size_t kMaxVocab = 4'194'304;
constexpr size_t kMaxPositions = 16'777'216;  // whole numbers up to here are exact in fp32

// Sets each layer's `has_experts` and `mlp_width`.
void read_feed_forward(ConfigKeys& keys, ModelConfig& config);

// Sets each layer's `local`.
void read_attention(ConfigKeys& keys, ModelConfig& config);

}  // namespace cobatch
