// The commands, as plain functions of their parsed arguments.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/kernels/cpu/isa.h"
#include "engine/runtime/request.h"

namespace cobatch {

enum class Exit : uint8_t { kAsExpected, kCheckFailed, kBadInput, kCouldNotRun, kNothingRan };

enum class Backend : uint8_t { kCpu, kCuda };
constexpr auto enum_names(Backend) { return spellings("cpu", "cuda"); }

struct MachineArguments {
  std::optional<size_t> threads;
  std::optional<Isa> isa;
  std::optional<Backend> backend;
};

// The model and switches of a command that takes no scenario.
struct EngineArguments {
  MachineArguments machine;
  std::string model;
  std::optional<uint64_t> model_seed;
  std::optional<KernelMode> kernels;
};

struct RunArguments {
  MachineArguments machine;
  std::vector<std::string> paths;
  std::optional<std::string> engine;
  std::optional<size_t> only_case;
  std::string json;
};
Exit run_command(const RunArguments& arguments);

struct GenerateArguments {
  EngineArguments engine;
  std::string tokens;
  size_t max_tokens = 16;
  Sampling sampling;
  bool logits = false;
  std::string json;
};
Exit generate_command(const GenerateArguments& arguments);

struct BenchArguments {
  EngineArguments engine;
  size_t prompt = 128;
  size_t batch = 1;
  size_t max_tokens = 32;
  size_t step_tokens = 512;
  size_t repeats = 3;
  bool trace = false;
  std::string json;
};
Exit bench_command(const BenchArguments& arguments);

}  // namespace cobatch
