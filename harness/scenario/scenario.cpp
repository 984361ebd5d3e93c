#include "harness/scenario/scenario.h"

#include "engine/base/files.h"
#include "harness/scenario/keys.h"
#include "harness/scenario/sections.h"

namespace cobatch {

void UniqueNames::add(const std::string& name, const Value& place) {
  if (name.empty()) place.fail("the name is empty");
  if (!taken_.insert(fold_name(name)).second) place.fail(fmt::format("the name '{}' is used twice", name));
}

Scenario parse_scenario(std::string_view text, const std::filesystem::path& path) {
  const Value root = parse_toml(text, path.string(), scenario_type());
  Scenario scenario;
  scenario.path = path.string();
  scenario.title = path.stem().string();
  root.read("title", scenario.title);
  root.read("seed", scenario.seed);
  root.read("repeats", scenario.repeats);
  read_engines(root, scenario);
  read_requests(root, scenario);
  read_axes(root, scenario);
  return scenario;
}

Scenario read_scenario(const std::filesystem::path& path) {
  return parse_scenario(read_file(path, kMaxScenarioBytes), path);
}

}  // namespace cobatch
