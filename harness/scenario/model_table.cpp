#include "harness/scenario/model_table.h"

#include <nlohmann/json.hpp>

#include "harness/scenario/value.h"

namespace cobatch {
namespace {

std::string as_toml(const nlohmann::json& value) {
  if (!value.is_structured()) return value.is_string() ? toml_string(value.get<std::string>()) : value.dump();
  std::string joined;
  for (const auto& [key, item] : value.items())
    joined +=
        (joined.empty() ? "" : ", ") + (value.is_object() ? toml_string(key) + " = " : "") + as_toml(item);
  return value.is_object() ? "{ " + joined + " }" : "[" + joined + "]";
}

std::string write_changes(const ModelChanges& changes) {
  std::string text;
  for (const auto& [key, value] : changes.settings)
    text += fmt::format("config.{} = {}\n", toml_string(key), as_toml(nlohmann::json::parse(value)));
  if (changes.layers) text += fmt::format("layers = {}\n", *changes.layers);
  if (changes.full_size) text += "full_size = true\n";
  if (changes.upcycling)
    text += fmt::format("upcycle = {{ experts = {}, top_k = {} }}\n", changes.upcycling->experts,
                        changes.upcycling->top_k);
  return text;
}

}  // namespace

std::string model_table(const ModelSource& model, const std::filesystem::path& from,
                        const std::filesystem::path& to) {
  namespace fs = std::filesystem;
  const std::string rest =
      (model.uses_seed() && model.seed != kDefaultModelSeed ? fmt::format("seed = {}\n", model.seed) : "") +
      write_changes(model.changes);
  if (model.kind == ModelSource::Kind::kPreset)
    return fmt::format("preset = {}\n{}", toml_string(model.name), rest);
  const fs::path path =
      model.from_hub || fs::path(model.name).is_absolute()
          ? fs::path(model.name)
          : fs::proximate(fs::absolute(from.parent_path() / model.name), fs::absolute(to).parent_path());
  return fmt::format("path = {}\n{}", toml_string(path.string()), rest);
}

}  // namespace cobatch
