// Which tensors a config calls for.
#pragma once

#include "engine/model/tensors.h"

namespace cobatch {

Model assemble(const ModelConfig& config, Tensors& tensors);

// What the names of a layer's tensors start with.
std::string layer_prefix(const ModelConfig& config, size_t layer);

}  // namespace cobatch
