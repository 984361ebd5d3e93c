#include "harness/cli/common.h"

#include <cstdio>
#include <set>
#include <sstream>

#include "engine/base/error.h"
#include "engine/base/files.h"
#include "harness/checks/supervisor.h"
#include "harness/report/console.h"

namespace cobatch {
namespace {

Placement choose_placement(const MachineArguments& arguments) {
  if (arguments.cpu_moe && arguments.cpu_moe_layers)
    throw InputError("give --cpu-moe or --n-cpu-moe, not both");
  const Backend backend = arguments.backend.value_or(Backend::kCpu);
  if (const auto reason = probe_backend(backend)) throw RunError("{}", *reason);
  return {backend, arguments.cpu_moe ? Placement::kAllLayers : arguments.cpu_moe_layers.value_or(0)};
}

}  // namespace

void add_machine_options(Command& command, MachineArguments& arguments) {
  command.count("--threads", arguments.threads, kMaxThreads, "Threads for each op (default: one per core)");
  command.choice("--isa", arguments.isa, "Instruction set (default: the fastest)");
  command.choice("--backend", arguments.backend, "Where the engine runs");
  command.flag("--cpu-moe", arguments.cpu_moe, "On CUDA, keep all experts on the CPU");
  command.number<size_t>("--n-cpu-moe", arguments.cpu_moe_layers, 0, SIZE_MAX,
                         "On CUDA, keep the experts of the first N layers on the CPU");
}

void add_engine_options(Command& command, EngineArguments& arguments) {
  add_model_options(command, arguments.model);
  command.number<uint64_t>("--model-seed", arguments.model_seed, 0, UINT64_MAX,
                           "Seed of seeded weights (default 1)");
  command.choice("--kernels", arguments.kernels, "Order of additions");
  add_rank_options(command, arguments.layout);
  command.count("--tensor-ranks", arguments.layout.tensor_ranks, kMaxRanks,
                "Split each product over N simulated ranks");
  add_machine_options(command, arguments.machine);
}

void add_json_option(Command& command, std::string& path) {
  command.text("--json", "FILE", path, "Write the result as JSON");
}

void add_sampling_options(Command& command, Sampling& sampling) {
  command.number("--temperature", sampling.temperature, 0.0F, 1000.0F, "Default 0, which is greedy");
  command.number<size_t>("--top-k", sampling.top_k, 0, SIZE_MAX, "Sample among this many best tokens");
  command.number("--top-p", sampling.top_p, 1e-30F, 1.0F,
                 "Sample among the best tokens with this probability");
}

std::vector<Token> parse_tokens(std::string text, std::string_view origin) {
  std::ranges::replace_if(
      text, [](char letter) { return letter == ',' || letter == '[' || letter == ']'; }, ' ');
  std::vector<Token> tokens;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), tokens.emplace_back());
    if (error != std::errc() || end != word.data() + word.size()) {
      throw InputError("{}: '{:.40}' is not a token id; write them as 1,2,3", origin, word);
    }
  }
  return tokens;
}

Machine choose_machine(const MachineArguments& arguments) {
  Machine machine{.placement = choose_placement(arguments)};
  machine.threads = arguments.threads.value_or(machine.threads);
  machine.isa = arguments.isa.value_or(machine.isa);
  require_isa(machine.isa);
  return machine;
}

CheckOptions check_options(const MachineArguments& arguments, Progress& progress) {
  CheckOptions options;
  options.threads = arguments.threads;
  options.isa = arguments.isa;
  options.placement = choose_placement(arguments);
  options.progress = [&progress](std::string_view what, size_t done, size_t total) {
    progress.show(what, done, total);
  };
  return options;
}

ModelSource open_model(const EngineArguments& arguments) {
  ModelSource source = open_model(arguments.model.name, arguments.model_seed.value_or(kDefaultModelSeed),
                                  arguments.model.changes());
  if (arguments.model_seed && !source.uses_seed())
    throw InputError("--model-seed has no effect on a checkpoint");
  const RankChoice& layout = arguments.layout;
  if ((layout.ranks || layout.placement || layout.copies) && !source.config.has_experts())
    throw InputError("ranks hold experts, and the model is dense");
  return source;
}

EngineSettings choose_settings(const EngineArguments& arguments, const ModelConfig& config) {
  return {.routing = {.gate = config.gate},
          .kernels = arguments.kernels.value_or(KernelMode::kInvariant),
          .layout = arguments.layout};
}

Exit report_error(const std::exception& error) {
  std::fprintf(stderr, "cobatch: %s\n", printable(error.what()).c_str());
  return dynamic_cast<const InputError*>(&error) != nullptr ? Exit::kBadInput : Exit::kCouldNotRun;
}

int for_bisect(bool bisect, FunctionRef<int()> command) {
  constexpr int kSkip = 125;
  if (!bisect) return command();
  try {
    const int status = command();
    return status > static_cast<int>(Exit::kCheckFailed) && status < kSkip ? kSkip : status;
  } catch (const std::exception& error) {
    report_error(error);
    return kSkip;
  }
}

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw RunError("cannot write to standard output");
  }
}

void check_distinct(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) {
  const auto identity = [](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  };
  std::set<std::filesystem::path> taken;
  for (const std::string& input : inputs) {
    if (!input.empty()) taken.insert(identity(input));
  }
  for (const std::string& output : outputs) {
    if (output.empty() || output.starts_with("/dev/") || taken.insert(identity(output)).second) continue;
    throw InputError("{}: writing it would replace an input or another output", output);
  }
}

Output::Output(std::string path) : path_(std::move(path)) {
  if (wanted()) check_writable(path_);
}

void Output::write(std::string_view content) const {
  if (wanted()) write_file(path_, content);
}

}  // namespace cobatch
