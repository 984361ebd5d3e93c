#include "harness/cli/common.h"

#include <cstdio>

#include "engine/base/error.h"
#include "engine/base/files.h"

namespace cobatch {

Machine choose_machine(const MachineArguments& arguments) {
  if (arguments.backend == Backend::kCuda) throw RunError("this build has no CUDA backend");
  Machine machine;
  machine.threads = arguments.threads.value_or(machine.threads);
  machine.isa = arguments.isa.value_or(machine.isa);
  require_isa(machine.isa);
  return machine;
}

ModelSource open_model(const EngineArguments& arguments) {
  ModelSource source = open_model(arguments.model, arguments.model_seed.value_or(kDefaultModelSeed));
  if (arguments.model_seed && !source.seeded())
    throw InputError("--model-seed has no effect on a checkpoint");
  return source;
}

EngineSettings choose_settings(const EngineArguments& arguments, const ModelConfig& config) {
  return {.routing = {.gate = config.gate}, .kernels = arguments.kernels.value_or(KernelMode::kInvariant)};
}

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw RunError("cannot write to standard output");
  }
}

Output::Output(std::string path) : path_(std::move(path)) {
  if (wanted()) check_writable(path_);
}

void Output::write(std::string_view content) const {
  if (wanted()) write_file(path_, content);
}

}  // namespace cobatch
