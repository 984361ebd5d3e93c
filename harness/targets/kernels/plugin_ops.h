#pragma once

#include <functional>
#include <string>

#include "engine/runtime/engine.h"

namespace cobatch::kernel {

// Loads a plugin, and returns what puts its matmul, grouped_matmul, rms_norm, attention and combine in place
// of the engine's. A plugin with none of them is an InputError.
std::function<void(EngineParts&)> plugin_kernels(const std::string& path);

}  // namespace cobatch::kernel
