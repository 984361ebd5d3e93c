#include "harness/checks/suite.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>
#include <utility>

#include "harness/record/hash.h"

namespace cobatch {
namespace {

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

bool is_selected(const Scenario& scenario, const EngineSpec& engine, const Selection& selection) {
  const auto matches = [&](const std::string& filter) {
    const std::string pattern = '*' + filter + '*';
    return std::ranges::any_of(
        std::array{&scenario.path, &scenario.title, &engine.name},
        [&](const std::string* text) { return fnmatch(pattern.c_str(), text->c_str(), FNM_CASEFOLD) == 0; });
  };
  const auto is_tagged = [&](const std::string& tag) {
    return std::ranges::count(scenario.tags, fold_name(tag), fold_name) > 0;
  };
  return (!selection.engine || fold_name(engine.name) == fold_name(*selection.engine)) &&
         (selection.filters.empty() || std::ranges::any_of(selection.filters, matches)) &&
         (selection.tags.empty() || std::ranges::any_of(selection.tags, is_tagged));
}

}  // namespace

Suite select_suite(const Selection& selection) {
  Suite suite;
  Hasher hasher;
  std::set<std::string> engines;
  size_t rows = 0;
  size_t tables = 0;
  std::vector<fs::path> files = find_scenarios(selection.paths);
  if (selection.built_in) files.emplace_back();
  for (const fs::path& file : files) {
    Job job{selection.built_in && file.empty() ? selection.built_in
                                               : std::make_shared<const Scenario>(read_scenario(file)),
            {}};
    size_t line = SIZE_MAX;
    for (const EngineSpec& engine : job.scenario->engines) {
      engines.insert(engine.name);
      if (!is_selected(*job.scenario, engine, selection)) continue;
      if (std::exchange(line, engine.line) != engine.line) ++tables;
      if ((tables - 1) % selection.shard.count + 1 == selection.shard.index)
        job.rows.push_back({&engine, rows});
      ++rows;
      for (const Axis& axis : job.scenario->axes) suite.axes.insert(axis.kind);
      if (engine.server) suite.urls.insert(engine.server->url);
      const std::string row = file.filename().string() + '\0' + engine.name + '\0' + engine.inputs;
      hasher.add(hash_bytes(std::as_bytes(std::span(row))));
    }
    if (!job.rows.empty()) suite.jobs.push_back(std::move(job));
  }
  if (selection.engine && !engines.empty())
    parse_name("engine", *selection.engine, std::vector<std::string_view>(engines.begin(), engines.end()));
  suite.hash = hasher.digest().hex();
  return suite;
}

}  // namespace cobatch
