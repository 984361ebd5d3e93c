#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "engine/kernels/cpu/isa.h"

namespace cobatch {

enum class Backend : uint8_t { kCpu, kCuda };
constexpr auto enum_names(Backend) { return spellings("cpu", "cuda"); }

// Why the backend cannot run here, if it cannot.
std::optional<std::string> backend_obstacle(Backend backend);

// "cpu", or the name of the GPU.
std::string device_name(Backend backend);

// `isa` and `team` serve whatever runs on the CPU. Throws a RunError if the backend cannot run here.
std::unique_ptr<Ops> make_ops(Backend backend, Isa isa, KernelMode mode, Team team);

}  // namespace cobatch
