#include "engine/model/source.h"

#include "engine/base/error.h"
#include "engine/base/files.h"
#include "engine/base/json_file.h"
#include "engine/model/config_keys.h"
#include "engine/model/hub.h"
#include "engine/model/model.h"
#include "engine/model/presets.h"

namespace cobatch {
namespace {

namespace fs = std::filesystem;
using Kind = ModelSource::Kind;

constexpr size_t kMaxConfigBytes = size_t{16} << 20;

// An upcycled checkpoint has everything but routers.
class WithSeededRouters final : public WeightSource {
 public:
  WithSeededRouters(std::shared_ptr<const WeightSource> dense, uint64_t seed)
      : dense_(std::move(dense)), routers_(seeded_weights(seed)) {}

  WeightFormat format(const TensorSpec& spec) const override { return owner(spec).format(spec); }
  RowReader matrix(const TensorSpec& spec) const override { return owner(spec).matrix(spec); }
  std::vector<float> vector(const TensorSpec& spec) const override { return dense_->vector(spec); }
  void refuse_unused(const std::set<std::string>& used) const override { dense_->refuse_unused(used); }

 private:
  const WeightSource& owner(const TensorSpec& spec) const {
    return spec.role == Role::kRouter ? *routers_ : *dense_;
  }

  std::shared_ptr<const WeightSource> dense_;
  std::unique_ptr<WeightSource> routers_;
};

ModelSource describe_preset(std::string_view name, const ModelChanges& changes) {
  const Preset& preset = presets()[parse_name("preset", name, preset_names())];
  const std::string origin(preset.name);
  if (changes.full_size && preset.narrowing.empty())
    throw InputError("the preset '{}' has no full size", origin);
  ModelChanges all = changes;
  const auto narrowing =
      nlohmann::json::parse(changes.full_size || preset.narrowing.empty() ? "{}" : preset.narrowing);
  for (const auto& [key, value] : narrowing.items()) all.settings.try_emplace(key, value.dump());
  return {Kind::kPreset, origin, 0, parse_config(preset.config, origin, all), nullptr, changes};
}

ModelSource describe_path(const fs::path& name, const fs::path& base, const ModelChanges& changes) {
  fs::path path = base / name;
  if (path.extension() == ".safetensors" || path.extension() == ".gguf" || path.extension() == ".bin") {
    throw InputError("{}: name a folder that holds config.json and safetensors, not a file of weights",
                     path.string());
  }
  if (changes.full_size) throw InputError("only a preset can be asked for its full size");
  const bool from_hub = !fs::exists(path) && is_hub_name(name.string());
  if (from_hub) path = find_in_hub_cache(name.string());
  const bool is_folder = fs::is_directory(path);
  const fs::path file = is_folder ? path / "config.json" : path;
  return {is_folder ? Kind::kCheckpoint : Kind::kBareConfig,
          from_hub ? name.string() : path.string(),
          0,
          parse_config(read_file(file, kMaxConfigBytes), file.string(), changes),
          nullptr,
          changes,
          path,
          from_hub};
}

// As in transformers, this file has the last word on them.
void read_generation_config(ModelSource& source) {
  const fs::path path = source.path / "generation_config.json";
  if (!fs::exists(path) || source.changes.settings.contains("eos_token_id")) return;
  const std::string text = read_file(path, kMaxConfigBytes);
  ConfigKeys keys(parse_json(text, path.string()), text, path.string());
  const std::vector<size_t> tokens = keys.counts("eos_token_id", UINT32_MAX);
  if (!tokens.empty()) source.config.end_tokens.assign(tokens.begin(), tokens.end());
}

ModelSource with_weights(ModelSource source, uint64_t seed) {
  if (source.uses_seed()) source.seed = seed;
  if (source.seeded()) {
    source.weights = seeded_weights(seed);
    source.config.end_tokens.clear();  // seeded weights mean nothing by them
    return source;
  }
  read_generation_config(source);
  try {
    source.weights = checkpoint_weights(source.path, source.config);
  } catch (const InputError& error) {
    if (!source.from_hub) throw;
    throw InputError("{}. If the download is not complete, run: {}", error.what(),
                     download_command(source.name));
  }
  if (source.config.upcycled) source.weights = std::make_shared<WithSeededRouters>(source.weights, seed);
  check_tensors(source.config, *source.weights);
  return source;
}

}  // namespace

ModelSource open_preset(std::string_view name, uint64_t seed, const ModelChanges& changes) {
  return with_weights(describe_preset(name, changes), seed);
}

ModelSource open_path(const fs::path& path, uint64_t seed, const ModelChanges& changes,
                      const fs::path& base) {
  return with_weights(describe_path(path, base, changes), seed);
}

ModelSource open_model(const std::string& name, uint64_t seed, const ModelChanges& changes) {
  return with_weights(open_config(name, changes), seed);
}

ModelSource open_config(const std::string& name, const ModelChanges& changes) {
  if (find_name(name, preset_names()) && !fs::exists(fs::path(name) / "config.json"))
    return describe_preset(name, changes);
  if (fs::exists(name) || is_hub_name(name)) return describe_path(name, {}, changes);
  throw InputError("the model '{}' is neither a file, a folder nor a preset; {}", name,
                   suggest(name, preset_names()));
}

}  // namespace cobatch
