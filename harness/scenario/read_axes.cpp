#include <algorithm>

#include "harness/scenario/keys.h"
#include "harness/scenario/sections.h"

namespace cobatch {
namespace {

AxisValue number(int64_t value) { return {std::to_string(value), value}; }

template <Named Enum>
AxisValue named(Enum value) {
  return {std::string(name_of(value)), static_cast<int64_t>(value), true};
}

std::vector<AxisValue> default_values(AxisKind kind, const Scenario& scenario) {
  std::vector<AxisValue> values;
  switch (kind) {
    case AxisKind::kProbe:
      for (const Member& probe : scenario.probes) values.push_back({probe.name, std::ssize(values), true});
      return values;
    case AxisKind::kBatchSize:
      return {number(2), number(8), number(32)};
    case AxisKind::kPosition:
      return {named(Position::kFirst), named(Position::kLast)};
    case AxisKind::kNeighbours:
      return {named(Neighbours::kRandom), named(Neighbours::kCopies), named(Neighbours::kCrowding)};
    case AxisKind::kNeighbourLength:
      // Real engines group or pad requests by length, and some are invariant among equal lengths alone.
      if (std::ranges::all_of(scenario.engines,
                              [](const EngineSpec& engine) { return engine.model != nullptr; }))
        return values;
      return {{"same", 0, true}, {"mixed", 1, true}};
    default:
      return values;
  }
}

std::vector<AxisValue> read_values(AxisKind kind, const Value& given) {
  std::vector<AxisValue> values;
  if (kind == AxisKind::kDraw) {
    for (int64_t draw = 1; draw <= given.integer; ++draw) values.push_back(number(draw));
    return values;
  }
  std::set<std::string> seen;
  for (const Value& item : given.items) {
    const size_t first = values.size();
    if (item.text == "all") {
      for (const Isa isa : available_isas()) values.push_back(named(isa));
    } else {
      values.push_back({item.kind == Value::Kind::kText ? item.text : item.toml(), item.integer,
                        item.kind == Value::Kind::kText});
    }
    for (const AxisValue& value : std::span(values).subspan(first)) {
      if (!seen.insert(value.text).second)
        item.fail(fmt::format("'{}' lists {} twice", given.key, value.text));
    }
  }
  return values;
}

int64_t largest(const Scenario& scenario, AxisKind kind, int64_t least) {
  const auto axis = std::ranges::find(scenario.axes, kind, &Axis::kind);
  if (axis == scenario.axes.end()) return least;
  for (const AxisValue& value : axis->values) least = std::max(least, value.named ? 0 : value.number);
  return least;
}

void check_sizes(const Value& vary, const Scenario& scenario) {
  double cases = 1;
  for (const Axis& axis : scenario.axes) cases *= static_cast<double>(axis.values.size());
  if (cases > kMaxCases) vary.fail(fmt::format("this makes {:.0f} cases; the limit is {}", cases, kMaxCases));

  const int64_t batch_size = largest(scenario, AxisKind::kBatchSize, 1);
  for (const Value& position : vary.list("position")) {
    if (position.kind != Value::Kind::kInteger || position.integer < batch_size) continue;
    position.fail(fmt::format("position {} needs a batch_size above {}", position.integer, position.integer));
  }
  size_t longest = 0;
  for (const Member& probe : scenario.probes) longest = std::max(longest, probe.request.positions());
  const size_t neighbour = largest(scenario, AxisKind::kNeighbourLength, 0);
  const size_t tokens = batch_size * (longest + neighbour + largest(scenario, AxisKind::kArrival, 0));
  if (tokens > kMaxBatchTokens)
    vary.fail(fmt::format("a batch would hold {} tokens; the limit is {}", tokens, kMaxBatchTokens));
  for (const EngineSpec& engine : scenario.engines) {
    if (!engine.model || neighbour <= engine.model->config.max_positions) continue;
    vary.find("neighbour_length")
        ->fail(fmt::format("{} tokens exceed the model's context of {}", neighbour,
                           engine.model->config.max_positions));
  }
}

}  // namespace

void read_requirements(const Value& root, Scenario& scenario) {
  const auto need_axis = [&](AxisKind kind, const Value& place) {
    if (std::ranges::count(scenario.axes, kind, &Axis::kind) == 0)
      place.fail(fmt::format("[vary] has no '{}'", name_of(kind)));
  };
  for (const Value& name : root.list("require")) {
    need_axis(name.blaming([&] { return axis_of_requirement(name.text); }), name);
    scenario.required.push_back(name.text);
  }
  for (const Value& engine : root.list("engine")) {
    for (const Value& entry : engine.list("expect")) {
      if (const auto axis = find_name(entry.key, enum_names(AxisKind{})))
        need_axis(static_cast<AxisKind>(*axis), entry);
    }
  }
}

void read_axes(const Value& root, Scenario& scenario) {
  const Value* vary = root.find("vary");
  if (vary == nullptr && !scenario.batches.empty()) return;
  for (size_t index = 0; index < enum_names(AxisKind{}).size(); ++index) {
    const auto kind = static_cast<AxisKind>(index);
    const Value* given = vary != nullptr ? vary->find(name_of(kind)) : nullptr;
    Axis axis{kind, given != nullptr ? read_values(kind, *given) : default_values(kind, scenario)};
    if (!axis.values.empty()) scenario.axes.push_back(std::move(axis));
  }
  check_sizes(vary != nullptr ? *vary : root, scenario);
}

}  // namespace cobatch
