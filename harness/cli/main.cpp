// Parses the command line. CLI11 is slow to compile, so only this file includes it.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <functional>

#include "engine/base/error.h"
#include "harness/cli/commands.h"
#include "harness/report/console.h"
#include "harness/scenario/keys.h"

namespace cobatch {
namespace {

// One command and its options. The arguments live as long as the program.
class Command {
 public:
  Command(CLI::App& parent, const std::string& name, const std::string& summary, const std::string& examples)
      : app_(parent.add_subcommand(name, summary)) {
    app_->footer("Examples:\n" + examples);
  }

  template <class Arguments>
  Arguments& runs(Exit (*command)(const Arguments&), std::function<Exit()>& action) {
    const auto arguments = std::make_shared<Arguments>();
    app_->callback([=, &action] { action = [=] { return command(*arguments); }; });
    return *arguments;
  }

  CLI::Option* option(const std::string& name, const std::string& kind, const std::string& help,
                      const std::function<void(const std::string&)>& read) {
    return app_->add_option_function<std::string>(name, read, help)->type_name(kind);
  }

  template <class Target>
  CLI::Option* text(const std::string& name, const std::string& kind, Target& target,
                    const std::string& help) {
    return option(name, kind, help, [=, &target](const std::string& value) {
      if (value.empty()) throw InputError("{} is empty", name);
      target = value;
    });
  }

  // Strictly decimal: CLI11's own conversion would read 010 as 8.
  template <class Number, class Target>
  CLI::Option* number(const std::string& name, Target& target, Number least, Number most,
                      const std::string& help) {
    return option(name, std::is_integral_v<Number> ? "N" : "X", help, [=, &target](const std::string& value) {
      Number parsed{};
      const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), parsed);
      if (error != std::errc() || end != value.data() + value.size() ||
          !(parsed >= least && parsed <= most)) {
        throw InputError("{} must be a {}number from {} to {}, not '{}'", name,
                         std::is_integral_v<Number> ? "whole " : "", least, most, value);
      }
      target = parsed;
    });
  }

  template <class Target>
  CLI::Option* count(const std::string& name, Target& target, size_t most, const std::string& help) {
    return number<size_t>(name, target, 1, most, help);
  }

  template <Named Enum>
  void choice(const std::string& name, std::optional<Enum>& target, const std::string& help) {
    option(name, "NAME", fmt::format("{}: {}", help, fmt::join(enum_names(Enum{}), ", ")),
           [=, &target](const std::string& value) { target = parse_enum<Enum>(name, value); });
  }

  void flag(const std::string& name, bool& target, const std::string& help) {
    app_->add_flag(name, target, help);
  }

  void paths(std::vector<std::string>& target, const std::string& help) {
    app_->add_option("PATH", target, help)->required()->type_name("");
  }

  void json(std::string& target) { text("--json", "FILE", target, "Write the result as JSON"); }

  void machine(MachineArguments& arguments) {
    count("--threads", arguments.threads, kMaxThreads, "Threads for each op (default: one per core)");
    choice("--isa", arguments.isa, "Instruction set (default: the fastest)");
    choice("--backend", arguments.backend, "Where the engine runs");
  }

  void engine(EngineArguments& arguments) {
    text("--model", "MODEL", arguments.model, "A preset, a checkpoint folder, or a config.json")->required();
    number<uint64_t>("--model-seed", arguments.model_seed, 0, UINT64_MAX,
                     "Seed of seeded weights (default 1)");
    choice("--kernels", arguments.kernels, "Order of additions");
    machine(arguments.machine);
  }

 private:
  CLI::App* app_;
};

void add_run(CLI::App& app, std::function<Exit()>& action) {
  Command command(app, "run", "Run scenario files and give a verdict for each engine",
                  "  cobatch run scenarios\n"
                  "  cobatch run my.toml --json result.json\n"
                  "  cobatch run my.toml --engine 'capacity 1.0' --case 3");
  RunArguments& arguments = command.runs(run_command, action);
  command.paths(arguments.paths, "Scenario files, or folders of them");
  command.text("--engine", "NAME", arguments.engine, "Run only this engine");
  command.count("--case", arguments.only_case, SIZE_MAX, "Run only this case");
  command.json(arguments.json);
  command.machine(arguments.machine);
}

void add_generate(CLI::App& app, std::function<Exit()>& action) {
  Command command(app, "generate", "Run one request alone, and print its tokens and hash",
                  "  cobatch generate --model tiny --tokens 17,4,99 --max-tokens 8\n"
                  "  cobatch generate --model ./checkpoint --tokens 1,2,3 --logits --json out.json");
  GenerateArguments& arguments = command.runs(generate_command, action);
  command.engine(arguments.engine);
  command.text("--tokens", "IDS", arguments.tokens, "The prompt, as token ids between commas")->required();
  command.count("--max-tokens", arguments.max_tokens, kMaxRequestTokens, "Tokens to generate (default 16)");
  command.number("--temperature", arguments.sampling.temperature, 0.0F, 1000.0F,
                 "Default 0, which is greedy");
  command.number<size_t>("--top-k", arguments.sampling.top_k, 0, SIZE_MAX,
                         "Sample among this many best tokens");
  command.number("--top-p", arguments.sampling.top_p, 1e-30F, 1.0F,
                 "Sample among the best tokens with this probability");
  command.number<uint64_t>("--seed", arguments.sampling.seed, 0, UINT64_MAX,
                           "Seed of the sampling (default 0)");
  command.flag("--logits", arguments.logits, "Also give the logits at each prompt token");
  command.json(arguments.json);
}

void add_bench(CLI::App& app, std::function<Exit()>& action) {
  Command command(app, "bench", "Time prefill and decode on random token ids",
                  "  cobatch bench --model bench/qwen3-small.json --prompt 512\n"
                  "  cobatch bench --model ./checkpoint --prompt 128 --batch 32 --max-tokens 16");
  BenchArguments& arguments = command.runs(bench_command, action);
  command.engine(arguments.engine);
  command.count("--prompt", arguments.prompt, kMaxRequestTokens, "Tokens in each prompt (default 128)");
  command.count("--batch", arguments.batch, kMaxBatchSize, "Requests (default 1)");
  command.count("--max-tokens", arguments.max_tokens, kMaxRequestTokens, "Decode steps (default 32)");
  command.count("--step-tokens", arguments.step_tokens, kMaxRequestTokens,
                "Prompt tokens in one step (default 512)");
  command.count("--repeats", arguments.repeats, 1000, "Runs to take the median of (default 3)");
  command.flag("--trace", arguments.trace, "Hash every op of every request, as run does for a probe");
  command.json(arguments.json);
}

Exit dispatch(int argc, char** argv) {
  CLI::App app("Shows when a language model's answer depends on the requests batched with it, and why.",
               "cobatch");
  app.set_version_flag("--version",
                       fmt::format("cobatch {} (numerics {})", COBATCH_VERSION, kNumericsVersion));
  app.require_subcommand(0, 1);
  app.footer(
      "Examples:\n"
      "  cobatch run scenarios\n"
      "  cobatch run --help\n\n"
      "Exit status: 0 as expected, 1 a check failed, 2 bad usage or input,\n3 could not run, 4 nothing ran.");
  std::function<Exit()> action;
  for (const auto add : {add_run, add_generate, add_bench}) add(app, action);
  if (argc > 1 && argv[1][0] != '-') {
    std::vector<std::string_view> names;
    for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
    parse_name("command", argv[1], names);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Exit::kAsExpected : Exit::kBadInput;
  }
  if (action) return action();
  std::fputs(app.help().c_str(), stderr);
  return Exit::kBadInput;
}

int report(const std::exception& error, Exit status) {
  std::fprintf(stderr, "cobatch: %s\n", printable(error.what()).c_str());
  return static_cast<int>(status);
}

}  // namespace
}  // namespace cobatch

int main(int argc, char** argv) {
  using cobatch::Exit;
  try {
    return static_cast<int>(cobatch::dispatch(argc, argv));
  } catch (const cobatch::InputError& error) {
    return cobatch::report(error, Exit::kBadInput);
  } catch (const std::exception& error) {
    return cobatch::report(error, Exit::kCouldNotRun);
  }
}
