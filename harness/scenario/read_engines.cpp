#include <algorithm>

#include "engine/model/trace.h"
#include "harness/scenario/keys.h"
#include "harness/scenario/model_opener.h"
#include "harness/scenario/sections.h"

namespace cobatch {
namespace {

namespace fs = std::filesystem;

// The engine's `capacity` once for each of its policies and factors, with those as single values.
std::vector<Value> expand_sweep(const Value& engine) {
  const Value* capacity = engine.find("capacity");
  std::vector<Value> variants{capacity != nullptr ? *capacity : Value{}};
  for (const std::string_view key : {"policy", "factor"}) {
    const std::vector<Value> listed = variants[0].list(key);
    if (listed.empty()) continue;
    std::vector<Value> expanded;
    for (const Value& variant : variants) {
      for (const Value& item : listed)
        *std::ranges::find(expanded.emplace_back(variant).items, key, &Value::key) = item;
    }
    variants = std::move(expanded);
  }
  return variants;
}

RoutingOptions read_engine_routing(const Value& engine, const Value& capacity) {
  RoutingOptions options = read_routing_options(capacity);
  engine.read("design", options.design);
  engine.read("depth_share", options.depth_share);
  engine.read("bias_update", options.bias_update);
  return options;
}

RoutingRule read_routing(const Value& engine, const Value& capacity, const ModelSource& model) {
  const ModelConfig& config = model.config;
  const Value* given = nullptr;
  for (const std::string_view key : {"bias_update", "depth_share", "design", "capacity"}) {
    const Value* value = engine.find(key);
    if (value != nullptr && value->text != "off" && value->text != name_of(Design::kTokenChoice))
      given = value;
  }
  if (given == nullptr) return {.gate = config.gate};
  if (!config.has_experts())
    given->fail(fmt::format("'{}' needs experts, and the model '{}' is dense", given->key, model.name));
  const RoutingRule rule = given->blaming(
      [&] { return make_rule(read_engine_routing(engine, capacity), config.experts, &config.gate); });
  if (rule.skips_layers() &&
      std::ranges::count(trace_points(config, rule), Op::kDepthChoice, &TracePoint::op) == 0) {
    given->fail(
        "Mixture of Depths works on every second layer, and this model has no experts in any of those");
  }
  return rule;
}

Expectation read_expectation(const Value& engine) {
  Expectation expect;
  const Value* verdicts = engine.find("expect");
  if (verdicts != nullptr && verdicts->kind == Value::Kind::kTable) {
    if (verdicts->items.empty()) verdicts->fail("'expect' is empty, so it would check nothing");
    for (const Value& entry : verdicts->items) {
      if (const auto axis = find_name(entry.key, enum_names(AxisKind{})))
        expect.axes.emplace_back(static_cast<AxisKind>(*axis), entry.as<Verdict>());
      if (const auto depth = find_name(entry.key, enum_names(Depth{})))
        expect.depths.emplace_back(static_cast<Depth>(*depth), entry.as<Verdict>());
    }
    expect.verdicts.push_back(Verdict::kDependent);
    verdicts = verdicts->find("verdict");
  }
  if (verdicts != nullptr) {
    expect.verdicts.clear();
    for (const Value& verdict : verdicts->items) expect.verdicts.push_back(verdict.as<Verdict>());
  }
  for (const Value& cause : engine.list("cause")) {
    if (std::ranges::count(expect.verdicts, Verdict::kDependent) == 0)
      cause.fail("'cause' needs expect = \"dependent\"");
    expect.causes.push_back(cause.as<Cause>());
  }
  return expect;
}

EngineSettings read_settings(const Value& table, const Value& capacity, const ModelSource& model) {
  EngineSettings settings{read_routing(table, capacity, model)};
  table.read("kernels", settings.kernels);
  table.read("step_tokens", settings.step_tokens);
  if (const Value* pad_to = table.find("pad_to"))
    settings.padding = padding_rule(pad_to->text, pad_to->as<size_t>());
  if (const Value* layers = table.find("cpu_moe")) {
    const size_t named = layers->text == "all" ? Placement::kAllLayers : 0;
    settings.cpu_moe_layers = layers->kind == Value::Kind::kInteger ? layers->as<size_t>() : named;
  }
  settings.layout = read_rank_choice(table);
  for (const std::string_view key : {"ranks", "placement", "copies", "rebalance_every"}) {
    if (table.find(key) != nullptr && !model.config.has_experts())
      table.find(key)->fail(fmt::format("'{}' needs experts, and the model '{}' is dense", key, model.name));
  }
  return settings;
}

std::string write_definition(const Value& table, const Value& capacity, const std::string& plugin) {
  std::string text;
  for (Value entry : table.items) {
    if (find_name(entry.key, spellings("name", "model", "expect", "cause"))) continue;
    if (entry.key == "plugin") entry.text = fs::absolute(plugin);  // the copy may go to any folder
    text += fmt::format("{} = {}\n", entry.key, (entry.key == "capacity" ? capacity : entry).toml());
  }
  return text;
}

// The engine's own name, if it has one, then whatever tells this point from the others.
std::string sweep_name(const Value& table, const SweepPoint& point) {
  const Value& listed = *table.find("capacity");
  std::string name = table.find("name") != nullptr ? point.name : "";
  const auto append = [&](const std::string& part) { name += (name.empty() ? "" : " ") + part; };
  if (listed.list("policy").size() > 1 || name.empty()) append(point.policy);
  if (listed.list("factor").size() > 1) append(fmt::format("{}", point.factor.value()));
  return name;
}

void read_model(const Value& table, const Value* common, ModelOpener& opener, const fs::path& folder,
                EngineSpec& engine) {
  const Value* model = table.find("model") != nullptr ? table.find("model") : common;
  if (model == nullptr)
    table.fail("there is no [model]; the smallest scenario is [model] and preset = \"tiny\"");
  engine.model = opener.open(*model);
  if (const Value* plugin = table.find("plugin")) {
    engine.plugin = folder / plugin->text;
    if (!fs::is_regular_file(engine.plugin)) plugin->fail(fmt::format("there is no file {}", engine.plugin));
  }
}

const Value* find_text(const Value& root) {
  for (const std::string_view kind : {"probe", "request"}) {
    for (const Value& table : root.list(kind)) {
      if (const Value* text = table.find("prompt")) return text;
    }
  }
  return nullptr;
}

// One row, or one for each point of a sweep.
std::vector<EngineSpec> read_rows(const Value& table, const EngineSpec& engine) {
  const std::vector<Value> variants = expand_sweep(table);
  std::vector<EngineSpec> rows;
  for (const Value& capacity : variants) {
    EngineSpec& row = rows.emplace_back(engine);
    row.settings = read_settings(table, capacity, *engine.model);
    row.definition = write_definition(table, capacity, engine.plugin);
    row.inputs += table.canonical({"name", "model", "capacity", "expect", "cause"}) + capacity.canonical();
    if (variants.size() == 1) continue;
    row.sweep = {engine.name, "", {}};
    capacity.read("policy", row.sweep->policy);
    capacity.read("factor", row.sweep->factor);
    row.name = sweep_name(table, *row.sweep);
  }
  return rows;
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
  capacity.read("budget", options.budget);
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

RankChoice read_rank_choice(const Value& table) {
  RankChoice choice;
  table.read("ranks", choice.ranks);
  table.read("placement", choice.placement);
  table.read("copies", choice.copies);
  table.read("rebalance_every", choice.rebalance_every);
  table.read("tensor_ranks", choice.tensor_ranks);
  return choice;
}

void read_engines(const Value& root, Scenario& scenario) {
  const fs::path folder = fs::path(scenario.path).parent_path();
  ModelOpener opener(folder);
  const Value* common = root.find("model");
  const size_t common_vocab = common != nullptr ? opener.open(*common)->config.vocab : SIZE_MAX;

  std::vector<Value> tables = root.list("engine");
  if (tables.empty()) {
    tables.emplace_back().file = root.file;
    tables.back().line = common != nullptr ? common->line : 1;
  }
  const std::string probes = fmt::format(
      "{} {}", scenario.seed, root.find("probe") != nullptr ? root.find("probe")->canonical({"name"}) : "");
  const Value* text = find_text(root);
  UniqueNames names;
  scenario.vocab = SIZE_MAX;
  for (const Value& table : tables) {
    EngineSpec engine;
    engine.name = tables.size() == 1 ? "default" : fmt::format("engine {}", &table - tables.data() + 1);
    table.read("name", engine.name);
    engine.line = table.line;
    engine.inputs = probes;
    size_t vocab = common_vocab;
    table.read("vocab", vocab);
    const bool outside = read_outside_engine(table, folder, engine);
    if (!outside) read_model(table, common, opener, folder, engine);
    if (!outside && text != nullptr)
      engine.tokenizer = text->blaming([&] { return opener.tokenizer(*engine.model); });
    engine.expect = read_expectation(table);
    scenario.vocab = std::min(scenario.vocab, outside ? vocab : engine.model->config.vocab);
    for (EngineSpec& row : outside ? std::vector{engine} : read_rows(table, engine)) {
      names.add(row.name, table);
      scenario.engines.push_back(std::move(row));
    }
    if (scenario.engines.size() > kMaxRows)
      table.fail(fmt::format("this makes more than {} rows, which is the limit", kMaxRows));
  }
  scenario.vocab_assumed = scenario.vocab == SIZE_MAX;
  if (scenario.vocab_assumed) scenario.vocab = kAssumedVocab;
}

}  // namespace cobatch
