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
  uint64_t seed = 0;
  ModelConfig config;
  std::shared_ptr<const WeightSource> weights;

  bool seeded() const { return kind != Kind::kCheckpoint; }
};

constexpr uint64_t kDefaultModelSeed = 1;

ModelSource open_preset(std::string_view name, uint64_t seed = kDefaultModelSeed);

// A checkpoint folder, or a bare config.json that gets seeded weights.
ModelSource open_path(const std::filesystem::path& path, uint64_t seed = kDefaultModelSeed);

// A preset's name or a path.
ModelSource open_model(const std::string& name, uint64_t seed = kDefaultModelSeed);

}  // namespace cobatch
