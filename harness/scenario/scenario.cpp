#include "harness/scenario/scenario.h"

#include <algorithm>

#include "engine/base/files.h"
#include "harness/scenario/keys.h"
#include "harness/scenario/sections.h"

namespace cobatch {

void UniqueNames::add(const std::string& name, const Value& place) {
  if (name.empty()) place.fail("the name is empty");
  if (!taken_.insert(fold_name(name)).second) place.fail(fmt::format("the name '{}' is used twice", name));
}

AxisKind axis_of_requirement(std::string_view name) {
  std::vector<std::string_view> names;
  std::vector<AxisKind> axes;
  for (const Key& key : std::ranges::find(scenario_type().keys, "vary", &Key::name)->type.keys) {
    names.push_back(key.name);
    if (!key.type.inner.empty())
      names.insert(names.end(), key.type.inner[0].names.begin(), key.type.inner[0].names.end());
    axes.resize(names.size(), parse_enum<AxisKind>("axis", key.name));
  }
  return axes[parse_name("axis or value", name, names)];
}

Scenario parse_scenario(std::string_view text, const std::filesystem::path& path) {
  Value root = parse_toml(text, path.string(), scenario_type());
  expand_prompt_files(root, path.parent_path());
  Scenario scenario;
  scenario.path = path.string();
  scenario.title = path.stem().string();
  root.read("title", scenario.title);
  root.read("seed", scenario.seed);
  root.read("timeout", scenario.timeout);
  for (const Value& tag : root.list("tags")) scenario.tags.push_back(tag.text);
  root.read("repeats", scenario.repeats);
  read_engines(root, scenario);
  read_requests(root, scenario);
  read_axes(root, scenario);
  read_requirements(root, scenario);
  return scenario;
}

Scenario read_scenario(const std::filesystem::path& path) {
  return parse_scenario(read_file(path, kMaxScenarioBytes), path);
}

}  // namespace cobatch
