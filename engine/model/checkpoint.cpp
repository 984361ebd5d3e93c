#include <fmt/format.h>

#include "engine/base/error.h"
#include "engine/base/json_file.h"
#include "engine/model/safetensors.h"
#include "engine/model/weight_source.h"

namespace cobatch {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxIndexBytes = size_t{256} << 20;

StoredTensors read_shards(const fs::path& index_path) {
  const std::string origin = index_path.string();
  const nlohmann::json index = parse_json(read_file(index_path, kMaxIndexBytes), origin);
  if (!index.contains("weight_map") || !index["weight_map"].is_object()) {
    throw InputError("{}: there is no 'weight_map' object", origin);
  }
  std::map<std::string, StoredTensors> shards;
  StoredTensors tensors;
  for (const auto& [name, file] : index["weight_map"].items()) {
    const std::string shard = file.is_string() ? file.get<std::string>() : "";
    if (shard.empty() || fs::path(shard).has_parent_path()) {
      throw InputError("{}: tensor '{}' must map to a file in the same folder", origin, name);
    }
    if (!shards.contains(shard)) shards[shard] = read_safetensors(index_path.parent_path() / shard);
    if (!tensors.insert(shards[shard].extract(name)).inserted) {
      throw InputError("{}: tensor '{}' is listed for {}, which does not hold it", origin, name, shard);
    }
  }
  for (const auto& [shard, left] : shards) {
    if (left.empty()) continue;
    throw InputError("{}: {} holds tensor '{}', which is not listed for it", origin, shard,
                     left.begin()->first);
  }
  return tensors;
}

class Checkpoint final : public WeightSource {
 public:
  explicit Checkpoint(const fs::path& folder) : folder_(folder.string()) {
    if (fs::exists(fs::symlink_status(folder / "model.safetensors"))) {
      tensors_ = read_safetensors(folder / "model.safetensors");
    } else if (fs::exists(folder / "model.safetensors.index.json")) {
      tensors_ = read_shards(folder / "model.safetensors.index.json");
    } else {
      throw InputError(
          "{}: there is no model.safetensors or model.safetensors.index.json; other formats are not "
          "read. For seeded weights, name the config.json itself",
          folder_);
    }
  }

  RowReader matrix(const TensorSpec& spec) const override {
    return [&tensor = find(spec)](size_t first_row, std::span<Bf16> rows) {
      tensor.read_operands(first_row * tensor.shape.back(), rows);
    };
  }

  std::vector<float> vector(const TensorSpec& spec) const override {
    const StoredTensor& tensor = find(spec);
    std::vector<float> values(spec.shape.back());
    tensor.read(0, values);
    return values;
  }

  void refuse_unused(const std::set<std::string>& used) const override {
    for (const auto& [name, tensor] : tensors_) {
      // Old checkpoints store rope's frequencies, and some store a tied head a second time.
      if (used.contains(name) || name.ends_with("rotary_emb.inv_freq") || name == "lm_head.weight") continue;
      throw InputError("{}: tensor '{}' has no place in the model that config.json describes",
                       tensor.file->path().string(), name);
    }
  }

 private:
  const StoredTensor& find(const TensorSpec& spec) const {
    const auto found = tensors_.find(spec.name);
    if (found == tensors_.end()) {
      throw InputError("{}: config.json calls for tensor '{}', which the weights lack", folder_, spec.name);
    }
    const StoredTensor& tensor = found->second;
    if (tensor.shape != spec.shape) {
      throw InputError("{}: tensor '{}' has shape [{}], but config.json calls for [{}]",
                       tensor.file->path().string(), spec.name, fmt::join(tensor.shape, ", "),
                       fmt::join(spec.shape, ", "));
    }
    tensor.check_float();
    return tensor;
  }

  std::string folder_;
  StoredTensors tensors_;
};

}  // namespace

std::unique_ptr<WeightSource> checkpoint_weights(const fs::path& folder) {
  return std::make_unique<Checkpoint>(folder);
}

}  // namespace cobatch
