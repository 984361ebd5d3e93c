#pragma once

#include <string>
#include <string_view>

#include "harness/checks/check.h"
#include "harness/cli/command_line.h"
#include "harness/cli/model_options.h"
#include "harness/cli/progress.h"
#include "harness/scenario/keys.h"
#include "harness/scenario/scenario.h"
#include "harness/targets/machine.h"

namespace cobatch {

struct MachineArguments {
  std::optional<size_t> threads;
  std::optional<Isa> isa;
  std::optional<Backend> backend;
  bool cpu_moe = false;
  std::optional<size_t> cpu_moe_layers;
};

// The model and switches of a command that takes no scenario.
struct EngineArguments {
  MachineArguments machine;
  ModelArguments model;
  RankChoice layout;
  std::optional<uint64_t> model_seed;
  std::optional<KernelMode> kernels;
};

void add_machine_options(Command& command, MachineArguments& arguments);
void add_engine_options(Command& command, EngineArguments& arguments);
void add_json_option(Command& command, std::string& path);
void add_sampling_options(Command& command, Sampling& sampling);

// "1,2,3", or a list as Python prints it. `origin` is for messages.
std::vector<Token> parse_tokens(std::string text, std::string_view origin);

// Throws a RunError if this machine cannot do what is asked.
Machine choose_machine(const MachineArguments& arguments);

CheckOptions check_options(const MachineArguments& arguments, Progress& progress);

ModelSource open_model(const EngineArguments& arguments);
EngineSettings choose_settings(const EngineArguments& arguments, const ModelConfig& config);

// Tells standard error, and returns the status that the error calls for.
Exit report_error(const std::exception& error);

// With `bisect`, any outcome but a verdict becomes 125, which makes git bisect skip the commit.
int for_bisect(bool bisect, FunctionRef<int()> command);

// To standard output. A failed write is an error, or a full disk would pass for an empty result.
void print_result(std::string_view text);

// Refuses an output that would replace an input or another output. Empty paths are passed over.
void check_distinct(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs);

// A file that the user may have asked for. It is checked at once, so that long work does not end in a lost
// result.
class Output {
 public:
  explicit Output(std::string path);

  bool wanted() const { return !path_.empty(); }
  void write(std::string_view content) const;

 private:
  std::string path_;
};

}  // namespace cobatch
