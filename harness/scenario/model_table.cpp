#include "harness/scenario/model_table.h"

#include "harness/scenario/value.h"

namespace cobatch {

std::string model_table(const ModelSource& model, const std::filesystem::path& from,
                        const std::filesystem::path& to) {
  namespace fs = std::filesystem;
  const std::string seed =
      model.seeded() && model.seed != kDefaultModelSeed ? fmt::format("seed = {}\n", model.seed) : "";
  if (model.kind == ModelSource::Kind::kPreset)
    return fmt::format("preset = {}\n{}", toml_string(model.name), seed);
  const fs::path path =
      fs::path(model.name).is_absolute()
          ? fs::path(model.name)
          : fs::proximate(fs::absolute(from.parent_path() / model.name), fs::absolute(to).parent_path());
  return fmt::format("path = {}\n{}", toml_string(path.string()), seed);
}

}  // namespace cobatch
