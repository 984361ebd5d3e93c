#include "harness/scenario/logits_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/base/error.h"
#include "engine/base/json_file.h"
#include "engine/base/names.h"
#include "engine/model/safetensors.h"
#include "engine/numerics/reduce.h"
#include "harness/scenario/npy.h"

namespace cobatch {
namespace {

using nlohmann::json;

// The first item of each list sets the shape, and all others must keep to it.
void flatten(const json& node, size_t depth, const std::string& place, FloatArray& array) {
  if (depth == array.shape.size() && array.values.empty() && node.is_array())
    array.shape.push_back(node.size());
  if (depth == array.shape.size()) {
    if (!node.is_number() && !node.is_boolean())
      throw InputError("{} holds {:.40}, which is not a number", place, node.dump());
    array.values.push_back(node.is_boolean() ? static_cast<float>(node == true)
                                             : static_cast<float>(node.get<double>()));
    return;
  }
  if (!node.is_array() || node.size() != array.shape[depth]) {
    throw InputError("{} has {} items where the first has {}, so the rows are ragged", place, node.size(),
                     array.shape[depth]);
  }
  for (size_t i = 0; i < node.size(); ++i)
    flatten(node[i], depth + 1, node[i].is_array() ? fmt::format("{}[{}]", place, i) : place, array);
}

DumpedLogits read_json_logits(const std::filesystem::path& path, const std::string& name) {
  const json document = parse_json(read_file(path, size_t{1} << 31), path.string());
  const auto read = [&](const json& node, const std::string& key) {
    FloatArray array;
    flatten(node, 0, fmt::format("{}: {}", path.string(), key), array);
    return array;
  };
  const auto optional = [&](const char* key) {
    return document.contains(key) && !document[key].is_null() ? read(document[key], key).values
                                                              : std::vector<float>();
  };
  if (!document.is_array() && !document.contains(name))
    throw InputError("{}: there is no key '{}'", path.string(), name);
  FloatArray logits = read(document.is_array() ? document : document[name], name);
  return {logits.shape, std::move(logits.values), optional("bias"), optional("padding")};
}

DumpedLogits read_tensor_logits(const std::filesystem::path& path, const std::optional<std::string>& name) {
  const StoredTensors tensors = read_safetensors(path);
  const auto found = !name && tensors.size() == 1 ? tensors.begin() : tensors.find(name.value_or("logits"));
  if (found == tensors.end()) {
    throw InputError("{}: none of its {} tensors is named '{}'; choose one with --tensor", path.string(),
                     tensors.size(), name.value_or("logits"));
  }
  const auto read = [&](const std::string& key) {
    if (!tensors.contains(key)) return std::vector<float>();
    const StoredTensor& tensor = tensors.at(key);
    tensor.check_float();
    const size_t count = std::reduce(tensor.shape.begin(), tensor.shape.end(), size_t{1}, std::multiplies());
    if (count > DumpedLogits::kMaxValues)
      throw InputError("{}: '{}' has {} values; the limit is {}", path.string(), key, count,
                       DumpedLogits::kMaxValues);
    std::vector<float> values(count);
    tensor.read(0, values);
    return values;
  };
  return {found->second.shape, read(found->first), read("bias"), read("padding")};
}

void check_logits(const DumpedLogits& dump, const std::string& file) {
  if (dump.shape.size() < 2 || dump.shape.size() > 3 || dump.values.empty()) {
    throw InputError(
        "{}: the logits have shape [{}]; they must be [tokens, experts] or [sequences, length, experts]",
        file, fmt::join(dump.shape, ", "));
  }
  if (dump.values.size() > DumpedLogits::kMaxValues)
    throw InputError("{}: there are {} logits; the limit is {}", file, dump.values.size(),
                     DumpedLogits::kMaxValues);
  for (size_t token = 0; token < dump.tokens(); ++token) {
    const auto row = std::span(dump.values).subspan(token * dump.experts(), dump.experts());
    const auto bad = std::ranges::find_if(
        row, [](float logit) { return !(logit < math::kInfinity); });  // -inf masks an expert
    if (bad != row.end())
      throw InputError("{}: token {}, expert {}: the logit is {}", file, token, bad - row.begin(),
                       std::isnan(*bad) ? "NaN" : "infinite");
    if (std::ranges::none_of(row, [](float logit) { return is_finite(logit); }))
      throw InputError("{}: token {} has no finite logit", file, token);
  }
  if (!dump.bias.empty() && (dump.bias.size() != dump.experts() || !all_finite(dump.bias))) {
    throw InputError("{}: 'bias' must hold a finite number for each of the {} experts", file, dump.experts());
  }
  if (!dump.padding.empty() && dump.padding.size() != dump.tokens()) {
    throw InputError("{}: 'padding' has {} values for {} tokens", file, dump.padding.size(), dump.tokens());
  }
}

}  // namespace

DumpedLogits read_logits(const std::filesystem::path& path, const std::optional<std::string>& name) {
  const std::string ending = fold_name(path.extension().string());
  DumpedLogits dump;
  if (ending == ".npy") {
    FloatArray array = read_npy(path, DumpedLogits::kMaxValues);
    dump = {array.shape, std::move(array.values), {}, {}};
  } else if (ending == ".safetensors") {
    dump = read_tensor_logits(path, name);
  } else if (ending == ".npz" || ending == ".pt" || ending == ".csv") {
    throw InputError("{}: only JSON, .npy and .safetensors files are read", path.string());
  } else {
    dump = read_json_logits(path, name.value_or("logits"));
  }
  check_logits(dump, path.string());
  return dump;
}

}  // namespace cobatch
