#include "harness/cli/common.h"

#include <cstdio>

#include "engine/base/error.h"
#include "engine/base/files.h"

namespace cobatch {

void add_machine_options(Command& command, MachineArguments& arguments) {
  command.count("--threads", arguments.threads, kMaxThreads, "Threads for each op (default: one per core)");
  command.choice("--isa", arguments.isa, "Instruction set (default: the fastest)");
  command.choice("--backend", arguments.backend, "Where the engine runs");
}

void add_engine_options(Command& command, EngineArguments& arguments) {
  command.text("--model", "MODEL", arguments.model, "A preset, a checkpoint folder, or a config.json")
      .required();
  command.number<uint64_t>("--model-seed", arguments.model_seed, 0, UINT64_MAX,
                           "Seed of seeded weights (default 1)");
  command.choice("--kernels", arguments.kernels, "Order of additions");
  add_machine_options(command, arguments.machine);
}

void add_json_option(Command& command, std::string& path) {
  command.text("--json", "FILE", path, "Write the result as JSON");
}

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
