#include "harness/scenario/model_opener.h"

#include <algorithm>

namespace cobatch {
namespace {

ModelChanges read_changes(const Value& table) {
  ModelChanges changes;
  for (const Value& setting : table.list("config")) changes.settings[setting.key] = setting.json();
  table.read("layers", changes.layers);
  table.read("full_size", changes.full_size);
  if (const Value* upcycle = table.find("upcycle")) {
    ModelChanges::Upcycling& upcycling = changes.upcycling.emplace(ModelChanges::Upcycling{});
    upcycle->read("experts", upcycling.experts);
    upcycling.top_k = std::min(upcycling.top_k, upcycling.experts);
    upcycle->read("top_k", upcycling.top_k);
  }
  return changes;
}

}  // namespace

std::shared_ptr<const ModelSource> ModelOpener::open(const Value& table) {
  const Value* preset = table.find("preset");
  const Value* path = table.find("path");
  if ((preset == nullptr) == (path == nullptr)) table.fail("a model needs either 'preset' or 'path'");
  uint64_t seed = kDefaultModelSeed;
  table.read("seed", seed);
  const ModelChanges changes = read_changes(table);
  const Value& name = preset != nullptr ? *preset : *path;
  auto& model = opened_[{name.key, name.text, seed, changes}];
  if (!model) {
    ModelSource source = name.blaming([&] {
      return preset != nullptr ? open_preset(name.text, seed, changes)
                               : open_path(name.text, seed, changes, folder_);
    });
    source.name = name.text;  // as written, so that a record does not depend on the working folder
    model = std::make_shared<const ModelSource>(std::move(source));
  }
  if (!model->uses_seed() && table.find("seed") != nullptr)
    table.find("seed")->fail("'seed' has no effect on a checkpoint; name its config.json for seeded weights");
  return model;
}

std::shared_ptr<const Tokenizer> ModelOpener::tokenizer(const ModelSource& model) {
  auto& known = tokenizers_[model.path];
  if (!known) known = tokenizer_of(model);
  return known;
}

}  // namespace cobatch
