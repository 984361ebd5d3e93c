#include "engine/model/source.h"

#include "engine/base/error.h"
#include "engine/base/files.h"
#include "engine/model/model.h"
#include "engine/model/presets.h"

namespace cobatch {
namespace {

namespace fs = std::filesystem;

ModelConfig read_config(const fs::path& path) {
  constexpr size_t kMaxConfigBytes = size_t{16} << 20;
  return parse_config(read_file(path, kMaxConfigBytes), path.string());
}

}  // namespace

ModelSource open_preset(std::string_view name, uint64_t seed) {
  const Preset& preset = presets()[parse_name("preset", name, preset_names())];
  const std::string origin(preset.name);
  return {ModelSource::Kind::kPreset, origin, seed, parse_config(preset.config, origin),
          seeded_weights(seed)};
}

ModelSource open_path(const fs::path& path, uint64_t seed) {
  if (path.extension() == ".safetensors" || path.extension() == ".gguf" || path.extension() == ".bin") {
    throw InputError("{}: name a folder that holds config.json and safetensors, not a file of weights",
                     path.string());
  }
  if (!fs::is_directory(path)) {
    return {ModelSource::Kind::kBareConfig, path.string(), seed, read_config(path), seeded_weights(seed)};
  }
  ModelSource source{ModelSource::Kind::kCheckpoint, path.string(), 0, read_config(path / "config.json"),
                     nullptr};
  source.weights = checkpoint_weights(path);
  check_tensors(source.config, *source.weights);
  return source;
}

ModelSource open_model(const std::string& name, uint64_t seed) {
  if (find_name(name, preset_names())) return open_preset(name, seed);
  if (fs::exists(name)) return open_path(name, seed);
  throw InputError("the model '{}' is neither a file, a folder nor a preset; {}", name,
                   suggest(name, preset_names()));
}

}  // namespace cobatch
