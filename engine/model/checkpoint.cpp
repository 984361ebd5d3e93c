#include <fmt/format.h>

#include "engine/base/error.h"
#include "engine/base/json_file.h"
#include "engine/model/stored_rows.h"
#include "engine/model/weight_source.h"

namespace cobatch {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxIndexBytes = size_t{256} << 20;

// Whether a tensor belongs to a tower or a layer that is not run.
bool is_left_out(const std::string& name, const ModelConfig& config) {
  const auto starts = [&](std::string_view start) { return !start.empty() && name.starts_with(start); };
  if (std::ranges::any_of(config.wrapper.others, starts)) return true;
  const std::string layers = fmt::format("{}layers.", config.wrapper.body);
  const size_t layer = starts(layers) ? std::strtoul(name.c_str() + layers.size(), nullptr, 10) : 0;
  return layer >= config.layers.size() && layer < config.stored_layers;
}

StoredTensors read_wanted(const fs::path& path, const ModelConfig& config) {
  StoredTensors tensors = read_safetensors(path);
  std::erase_if(tensors, [&](const auto& entry) { return is_left_out(entry.first, config); });
  return tensors;
}

StoredTensors read_shards(const fs::path& index_path, const ModelConfig& config) {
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
    if (is_left_out(name, config)) continue;
    if (!shards.contains(shard)) shards[shard] = read_wanted(index_path.parent_path() / shard, config);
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
  Checkpoint(const fs::path& folder, const ModelConfig& config)
      : folder_(folder.string()), block_outputs_(config.quantisation.block_outputs) {
    if (fs::exists(fs::symlink_status(folder / "model.safetensors"))) {
      tensors_ = read_wanted(folder / "model.safetensors", config);
    } else if (fs::exists(folder / "model.safetensors.index.json")) {
      tensors_ = read_shards(folder / "model.safetensors.index.json", config);
    } else {
      throw InputError(
          "{}: there is no model.safetensors or model.safetensors.index.json; other formats are not "
          "read. For seeded weights, name the config.json itself",
          folder_);
    }
  }

  WeightFormat format(const TensorSpec& spec) const override {
    const bool coded = spec.format.encoding == Encoding::kMxfp4 ? tensors_.contains(spec.name + "_blocks")
                                                                : is_fp8(spec.name);
    return coded ? spec.format : WeightFormat{};
  }

  RowReader matrix(const TensorSpec& spec) const override {
    const RowReader read = stored_rows(spec);
    return spec.stored_row ? reordered(read, format(spec).row_words(spec.shape.back()), spec.stored_row)
                           : read;
  }

  std::vector<float> vector(const TensorSpec& spec) const override {
    const StoredTensor& tensor = find(spec.name, spec.shape);
    std::vector<float> stored(spec.size());
    tensor.read(0, stored);
    std::vector<float> values = stored;
    for (size_t i = 0; spec.stored_row && i < values.size(); ++i) values[i] = stored[spec.stored_row(i)];
    return values;
  }

  void refuse_unused(const std::set<std::string>& used) const override {
    for (const auto& [name, tensor] : tensors_) {
      // Old checkpoints store rope's frequencies, and some store a tied head a second time.
      if (used.contains(owner_of(name)) || name.ends_with("rotary_emb.inv_freq") || name == "lm_head.weight")
        continue;
      throw InputError("{}: tensor '{}' has no place in the model that config.json describes",
                       tensor.file->path().string(), name);
    }
  }

 private:
  bool is_fp8(const std::string& name) const {
    return tensors_.contains(name) && tensors_.at(name).dtype == "F8_E4M3";
  }

  // The name by which the model knows a part of a coded tensor.
  std::string owner_of(const std::string& name) const {
    const auto less = [&](std::string_view end) {
      return name.ends_with(end) ? name.substr(0, name.size() - end.size()) : name;
    };
    if (is_fp8(less("_scale_inv"))) return less("_scale_inv");
    const std::string whole = name.ends_with("_blocks") ? less("_blocks") : less("_scales");
    return tensors_.contains(whole) ? name : whole;
  }

  RowReader stored_rows(const TensorSpec& spec) const {
    const WeightFormat own = format(spec);
    std::vector<size_t> shape = spec.shape;
    const size_t outputs = shape[shape.size() - 2];
    const size_t inputs = shape.back();
    if (own.encoding == Encoding::kFp8) {
      return fp8_rows(find(spec.name, shape, "F8_E4M3"),
                      find(spec.name + "_scale_inv", {ceil_div(outputs, block_outputs_), own.groups(inputs)}),
                      own, block_outputs_);
    }
    if (own.encoding == Encoding::kMxfp4) {
      if (inputs % own.group != 0)
        throw InputError("{}: '{}' has {} inputs, and MXFP4 needs a multiple of 32", folder_, spec.name,
                         inputs);
      shape.back() = own.groups(inputs);
      const StoredTensor& scales = find(spec.name + "_scales", shape, "U8");
      shape.push_back(own.group / 2);
      return mxfp4_rows(find(spec.name + "_blocks", shape, "U8"), scales);
    }
    if (!spec.transposed) return plain_rows(find(spec.name, shape));
    std::swap(shape.back(), shape[shape.size() - 2]);
    return transposed_rows(find(spec.name, shape));
  }

  // Without a `dtype`, any float will do.
  const StoredTensor& find(const std::string& name, const std::vector<size_t>& shape,
                           std::string_view dtype = {}) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) {
      throw InputError("{}: config.json calls for tensor '{}', which the weights lack", folder_, name);
    }
    const StoredTensor& tensor = found->second;
    if (tensor.shape != shape) {
      throw InputError("{}: tensor '{}' has shape [{}], but config.json calls for [{}]",
                       tensor.file->path().string(), name, fmt::join(tensor.shape, ", "),
                       fmt::join(shape, ", "));
    }
    if (dtype.empty()) {
      tensor.check_float();
    } else if (tensor.dtype != dtype) {
      throw InputError("{}: tensor '{}' is {}, not {}", tensor.file->path().string(), name, tensor.dtype,
                       dtype);
    }
    return tensor;
  }

  std::string folder_;
  size_t block_outputs_;
  StoredTensors tensors_;
};

}  // namespace

std::unique_ptr<WeightSource> checkpoint_weights(const fs::path& folder, const ModelConfig& config) {
  return std::make_unique<Checkpoint>(folder, config);
}

}  // namespace cobatch
