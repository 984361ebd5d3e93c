#include "engine/base/files.h"
#include "engine/base/text.h"
#include "harness/cli/commands.h"
#include "harness/cli/common.h"
#include "harness/report/console.h"
#include "harness/scenario/model_table.h"

namespace cobatch {
namespace {

struct InitArguments {
  std::string file = "cobatch.toml";
  std::string model = "tiny";
};

constexpr std::string_view kStarter =
    R"(# Run this with 'cobatch run', and record its hashes with 'cobatch accept'.
# 'cobatch schema' prints a JSON Schema of all keys, for your editor.
title = "Does my answer depend on the batch?"

[model]
{}
# A request whose answer is watched. Instead of a length, you can give tokens = [17, 4, 99].
[[probe]]
name = "question"
length = {}
max_tokens = {}

# Each combination is a case, compared with the probe run alone.
[vary]
batch_size = [2, 8]                    # counts the probe
position = ["first", "last"]
neighbours = ["random", "crowding"]    # crowding ones want the probe's experts
# arrival = [0, 3, -3]                 # steps by which the probe comes late
# threads = [1, 4]
# isa = "all"

# Each engine is one row of the table. By default it must be invariant.
[[engine]]
name = "invariant"

# The order of additions follows the batch's shape, as in most production kernels.
[[engine]]
name = "adaptive kernels"
kernels = "adaptive"
expect = "dependent"
cause = "kernel"
)";

constexpr std::string_view kStarterWithExperts = R"(
# Tokens of different requests compete for an expert's slots.
[[engine]]
name = "capacity 1.0"
capacity = { policy = "megatron", factor = 1.0 }
expect = "dependent"
cause = "capacity"
)";

Exit init_command(const InitArguments& arguments) {
  namespace fs = std::filesystem;
  const ModelSource source = open_model(arguments.model);
  if (fs::exists(fs::symlink_status(arguments.file)))
    throw InputError("{}: it exists already; name another file", arguments.file);
  check_writable(arguments.file);
  const std::string model = model_table(source, "", arguments.file);
  const ModelConfig& config = source.config;
  const size_t length = std::clamp<size_t>(config.max_positions / 2, 1, 12);
  std::string text = fmt::format(kStarter, model, length, std::min<size_t>(length, 8));
  if (config.has_experts() && config.gate.top_k < config.experts) text += kStarterWithExperts;
  write_file(arguments.file, text);
  print_result(printable("Wrote a starter scenario. Next: cobatch run " + shell_word(arguments.file)) + '\n');
  return Exit::kAsExpected;
}

}  // namespace

void add_init(CommandLine& line) {
  Command command = line.add("init", "Write a commented starter scenario",
                             "  cobatch init\n  cobatch init granite.toml --model ./granite");
  InitArguments& arguments = command.runs(init_command);
  command.text("FILE", "", arguments.file, "Default: cobatch.toml");
  command.text("--model", "MODEL", arguments.model,
               "A preset, a checkpoint folder, a config.json, or a cached org/name (default: tiny)");
}

}  // namespace cobatch
