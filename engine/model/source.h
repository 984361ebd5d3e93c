#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "engine/model/config.h"
#include "engine/model/weight_source.h"

namespace cobatch {

// A model whose config and tensor shapes have been checked, but whose matrices are not yet read.
struct ModelSource {
  enum class Kind : uint8_t { kPreset, kBareConfig, kCheckpoint };

  Kind kind = Kind::kPreset;
  std::string name;
  uint64_t seed = 0;  // of the weights, or of an upcycled checkpoint's routers
  ModelConfig config;
  std::shared_ptr<const WeightSource> weights;
  ModelChanges changes{};
  std::filesystem::path path{};  // of the checkpoint's folder, or the bare config
  bool from_hub = false;         // `name` is no path, but a model in the Hugging Face cache

  bool seeded() const { return kind != Kind::kCheckpoint; }
  bool uses_seed() const { return seeded() || config.upcycled; }
};

constexpr uint64_t kDefaultModelSeed = 1;

ModelSource open_preset(std::string_view name, uint64_t seed = kDefaultModelSeed,
                        const ModelChanges& changes = {});

// A checkpoint folder or a bare config.json, which gets seeded weights, under `base`; or else "org/name" in
// the Hugging Face cache.
ModelSource open_path(const std::filesystem::path& path, uint64_t seed = kDefaultModelSeed,
                      const ModelChanges& changes = {}, const std::filesystem::path& base = {});

// As open_path, or a preset's name.
ModelSource open_model(const std::string& name, uint64_t seed = kDefaultModelSeed,
                       const ModelChanges& changes = {});

// As open_model, from the config alone: `weights` is null.
ModelSource open_config(const std::string& name, const ModelChanges& changes = {});

}  // namespace cobatch
