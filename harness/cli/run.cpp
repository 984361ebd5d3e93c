#include <algorithm>
#include <set>

#include "engine/base/error.h"
#include "harness/checks/check.h"
#include "harness/cli/commands.h"
#include "harness/cli/common.h"
#include "harness/cli/progress.h"
#include "harness/report/columns.h"
#include "harness/report/terminal.h"

namespace cobatch {
namespace {

struct RunArguments {
  MachineArguments machine;
  std::vector<std::string> paths;
  std::optional<std::string> engine;
  std::optional<size_t> only_case;
  std::string json;
};

namespace fs = std::filesystem;

// A folder stands for the .toml files below it, in order of name. Hidden ones are editors' and systems'
// litter.
std::vector<fs::path> find_scenarios(const std::vector<std::string>& paths) {
  std::vector<fs::path> files;
  for (const fs::path path : paths) {
    if (!fs::is_directory(path)) {
      files.push_back(path);
      continue;
    }
    const auto first = std::ssize(files);
    for (auto entry = fs::recursive_directory_iterator(path); entry != fs::end(entry); ++entry) {
      if (entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (fold_name(entry->path().extension().string()) == ".toml") {
        files.push_back(entry->path());
      }
    }
    std::sort(files.begin() + first, files.end());
  }
  std::set<fs::path> seen;
  std::erase_if(files, [&](const fs::path& file) { return !seen.insert(fs::weakly_canonical(file)).second; });
  return files;
}

bool is_selected(const EngineSpec& engine, const RunArguments& arguments) {
  return !arguments.engine || fold_name(engine.name) == fold_name(*arguments.engine);
}

void check_selection(const std::vector<Scenario>& scenarios, const RunArguments& arguments) {
  std::vector<std::string_view> names;
  for (const Scenario& scenario : scenarios) {
    for (const EngineSpec& engine : scenario.engines) names.push_back(engine.name);
    if (arguments.only_case && *arguments.only_case > Cases(scenario).size()) {
      throw InputError("{}: there is no case {}; the last is {}", scenario.path, *arguments.only_case,
                       Cases(scenario).size());
    }
  }
  if (arguments.engine) parse_name("engine", *arguments.engine, names);
}

Exit run_command(const RunArguments& arguments) {
  std::vector<Scenario> scenarios;
  for (const fs::path& file : find_scenarios(arguments.paths)) scenarios.push_back(read_scenario(file));
  if (scenarios.empty()) {
    fmt::print(stderr, "cobatch: nothing ran: there is no .toml file in the given folders\n");
    return Exit::kNothingRan;
  }
  check_selection(scenarios, arguments);
  const Output json(arguments.json);

  Record record;
  record.isa = name_of(choose_machine(arguments.machine).isa);
  Progress progress;
  CheckOptions options{
      arguments.machine.threads,
      arguments.machine.isa,
      arguments.only_case,
      {},
      [&](std::string_view what, size_t done, size_t total) { progress.show(what, done, total); }};
  const Console console = Console::of(stdout);
  for (const Scenario& scenario : scenarios) {
    const size_t first = record.results.size();
    ScenarioCheck check(scenario, options);
    for (const EngineSpec& engine : scenario.engines) {
      if (is_selected(engine, arguments)) record.results.push_back(check.run(engine));
    }
    find_dropless_factors(std::span(record.results).subspan(first));
    progress.clear();
    if (record.results.size() > first)
      print_result(render_terminal(std::span(record.results).subspan(first), console));
  }
  const bool passed = std::ranges::all_of(record.results, &Result::passed);
  print_result(console.paint(summary(record), passed ? Ink::kGreen : Ink::kRed) + '\n');
  if (json.wanted()) json.write(to_json(record));
  return passed ? Exit::kAsExpected : Exit::kCheckFailed;
}

}  // namespace

void add_run(CommandLine& line) {
  Command command = line.add("run", "Run scenario files and give a verdict for each engine",
                             "  cobatch run scenarios\n"
                             "  cobatch run my.toml --json result.json\n"
                             "  cobatch run my.toml --engine 'capacity 1.0' --case 3");
  RunArguments& arguments = command.runs(run_command);
  command.paths(arguments.paths, "Scenario files, or folders of them");
  command.text("--engine", "NAME", arguments.engine, "Run only this engine");
  command.count("--case", arguments.only_case, SIZE_MAX, "Run only this case");
  add_json_option(command, arguments.json);
  add_machine_options(command, arguments.machine);
}

}  // namespace cobatch
