#include <map>

#include "harness/scenario/sections.h"

namespace cobatch {
namespace {

namespace fs = std::filesystem;

// Engines that name the same model share it, so that it is loaded once.
class ModelOpener {
 public:
  explicit ModelOpener(fs::path folder) : folder_(std::move(folder)) {}

  std::shared_ptr<const ModelSource> open(const Value& table) {
    const Value* preset = table.find("preset");
    const Value* path = table.find("path");
    if ((preset == nullptr) == (path == nullptr)) table.fail("a model needs either 'preset' or 'path'");
    uint64_t seed = kDefaultModelSeed;
    table.read("seed", seed);
    const Value& name = preset != nullptr ? *preset : *path;
    auto& model = opened_[{name.key, name.text, seed}];
    if (!model) {
      ModelSource source = name.blaming([&] {
        return preset != nullptr ? open_preset(name.text, seed) : open_path(folder_ / name.text, seed);
      });
      source.name = name.text;  // as written, so that a record does not depend on the working folder
      model = std::make_shared<const ModelSource>(std::move(source));
    }
    if (!model->seeded() && table.find("seed") != nullptr) {
      table.find("seed")->fail(
          "'seed' has no effect on a checkpoint; name its config.json for seeded weights");
    }
    return model;
  }

 private:
  fs::path folder_;
  std::map<std::tuple<std::string, std::string, uint64_t>, std::shared_ptr<const ModelSource>> opened_;
};

RoutingRule read_routing(const Value& engine, const ModelSource& model) {
  const Value* capacity = engine.find("capacity");
  if (capacity == nullptr || capacity->text == "off") return {.gate = model.config.gate};
  if (!model.config.has_experts()) {
    capacity->fail(fmt::format("'capacity' needs experts, and the model '{}' is dense", model.name));
  }
  return capacity->blaming(
      [&] { return make_rule(read_routing_options(*capacity), model.config.experts, &model.config.gate); });
}

Expectation read_expectation(const Value& engine) {
  Expectation expect;
  engine.read("expect", expect.verdict);
  for (const Value& cause : engine.list("cause")) {
    if (expect.verdict != Verdict::kDependent) cause.fail("'cause' needs expect = \"dependent\"");
    expect.causes.push_back(cause.as<Cause>());
  }
  return expect;
}

}  // namespace

RoutingOptions read_routing_options(const Value& capacity) {
  RoutingOptions options;
  const Value* policy = capacity.kind == Value::Kind::kText ? &capacity : capacity.find("policy");
  if (policy != nullptr) options.policy = &policies()[policy->as<size_t>()];
  capacity.read("factor", options.factor);
  capacity.read("fraction", options.fraction);
  capacity.read("slots", options.slots);
  capacity.read("minimum", options.minimum);
  capacity.read("formula", options.formula);
  capacity.read("gate", options.score);
  capacity.read("top_k", options.top_k);
  capacity.read("groups", options.groups);
  capacity.read("kept_groups", options.kept_groups);
  capacity.read("group_best", options.group_best);
  capacity.read("scale", options.scale);
  capacity.read("tries", options.tries);
  capacity.read("scope", options.scope);
  capacity.read("chunk", options.chunk);
  capacity.read("sequences", options.sequences);
  capacity.read("layout", options.layout);
  capacity.read("sweep", options.sweep);
  capacity.read("priority", options.priority);
  capacity.read("norm", options.norm);
  capacity.read("padding", options.padding);
  capacity.read("second_expert", options.second_expert);
  capacity.read("thinning", options.thinning);
  capacity.read("seed", options.seed);
  return options;
}

void read_engines(const Value& root, Scenario& scenario) {
  ModelOpener opener(fs::path(scenario.path).parent_path());
  const Value* common = root.find("model");
  if (common != nullptr) opener.open(*common);

  std::vector<Value> tables = root.list("engine");
  if (tables.empty()) {
    tables.emplace_back().file = root.file;
    tables.back().line = common != nullptr ? common->line : 1;
  }
  UniqueNames names;
  scenario.vocab = SIZE_MAX;
  for (const Value& table : tables) {
    const Value* model = table.find("model") != nullptr ? table.find("model") : common;
    if (model == nullptr)
      table.fail("there is no [model]; the smallest scenario is [model] and preset = \"tiny\"");
    EngineSpec& engine = scenario.engines.emplace_back();
    engine.name = tables.size() == 1 ? "default" : fmt::format("engine {}", scenario.engines.size());
    table.read("name", engine.name);
    names.add(engine.name, table);
    engine.line = table.line;
    engine.model = opener.open(*model);
    engine.settings.routing = read_routing(table, *engine.model);
    table.read("kernels", engine.settings.kernels);
    table.read("step_tokens", engine.settings.step_tokens);
    engine.expect = read_expectation(table);
    scenario.vocab = std::min(scenario.vocab, engine.model->config.vocab);
  }
}

}  // namespace cobatch
