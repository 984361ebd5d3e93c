#include "engine/model/safetensors.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/json_file.h"

namespace cobatch {
namespace {

using nlohmann::json;

constexpr size_t kMaxHeaderBytes = 100'000'000;  // the format's own limit

// Zero for a type whose size is not known here; nothing reads such a tensor.
size_t element_bytes(std::string_view dtype) {
  if (dtype.ends_with("64")) return 8;
  if (dtype.ends_with("32")) return 4;
  if (dtype.ends_with("16")) return 2;
  return dtype.ends_with("8") || dtype.starts_with("F8") || dtype == "BOOL" ? 1 : 0;
}

size_t read_header_size(const InputFile& file) {
  const std::string path = file.path().string();
  if (file.read_text(0, std::min<size_t>(file.size(), 64)).starts_with("version https://git-lfs")) {
    throw InputError("{}: this is a git-lfs pointer, not the weights; run 'git lfs pull' in that folder",
                     path);
  }
  uint64_t size = 0;
  if (file.size() < sizeof size)
    throw InputError("{}: the file is cut short: it has {} bytes", path, file.size());
  file.read(0, std::as_writable_bytes(std::span(&size, 1)));
  if (size > kMaxHeaderBytes) {
    throw InputError("{}: not a safetensors file: its header claims {} bytes; the limit is {}", path, size,
                     kMaxHeaderBytes);
  }
  if (size > file.size() - sizeof size) {
    throw InputError("{}: the file is cut short: its header needs {} bytes and it has {}", path, size,
                     file.size());
  }
  return size;
}

bool is_count_list(const json& list) {
  return list.is_array() &&
         // NOLINTNEXTLINE(modernize-use-ranges): not every release of json is a range
         std::all_of(list.begin(), list.end(), [](const json& item) { return item.is_number_unsigned(); });
}

StoredTensor describe(const std::shared_ptr<const InputFile>& file, const std::string& name,
                      const json& entry) {
  const std::string where = fmt::format("{}: tensor '{}'", file->path().string(), name);
  if (!entry.is_object() || !entry.value("dtype", json()).is_string() ||
      !is_count_list(entry.value("shape", json())) || !is_count_list(entry.value("data_offsets", json())) ||
      entry["data_offsets"].size() != 2 ||
      entry["data_offsets"][1].get<size_t>() < entry["data_offsets"][0].get<size_t>()) {
    throw InputError("{} needs a dtype, a shape and two ascending data_offsets", where);
  }
  StoredTensor tensor{file, name, entry["dtype"], entry["shape"], entry["data_offsets"][0]};
  tensor.bytes = entry["data_offsets"][1].get<size_t>() - tensor.offset;
  size_t needed = element_bytes(tensor.dtype);
  bool overflow = false;
  for (const size_t length : tensor.shape) overflow |= __builtin_mul_overflow(needed, length, &needed);
  if (element_bytes(tensor.dtype) != 0 && (overflow || needed != tensor.bytes)) {
    throw InputError("{} has {} bytes, which does not fit {} of shape [{}]", where, tensor.bytes,
                     tensor.dtype, fmt::join(tensor.shape, ", "));
  }
  return tensor;
}

void check_layout(const StoredTensors& tensors, const InputFile& file, size_t data_bytes) {
  std::vector<const StoredTensor*> ordered;
  for (const auto& [name, tensor] : tensors) ordered.push_back(&tensor);
  std::ranges::sort(ordered, {},
                    [](const StoredTensor* tensor) { return std::pair(tensor->offset, tensor->bytes); });
  size_t end = 0;
  for (const StoredTensor* tensor : ordered) {
    if (tensor->offset != end) {
      throw InputError("{}: tensor '{}' starts at byte {}, but the one before it ends at {}",
                       file.path().string(), tensor->name, tensor->offset, end);
    }
    end += tensor->bytes;
  }
  if (end != data_bytes) {
    throw InputError(
        "{}: {}: its tensors need {} bytes and it holds {}", file.path().string(),
        end > data_bytes ? "the file is cut short, perhaps by a broken download" : "the file is too long",
        end, data_bytes);
  }
}

template <class T>
void read_elements(const StoredTensor& tensor, size_t first, std::span<T> values) {
  tensor.file->read(tensor.offset + first * sizeof(T), std::as_writable_bytes(values));
}

}  // namespace

void StoredTensor::check_float() const {
  if (dtype == "BF16" || dtype == "F16" || dtype == "F32") return;
  throw InputError(
      "{}: tensor '{}' is {}; only BF16, F16 and F32 are supported here, or what quantization_config "
      "describes",
      file->path().string(), name, dtype);
}

void StoredTensor::read(size_t first, std::span<float> values) const {
  if (dtype == "F32") {
    read_elements(*this, first, values);
    return;
  }
  std::vector<uint16_t> halves(values.size());
  read_elements(*this, first, std::span(halves));
  if (dtype == "F16") {
    std::ranges::transform(halves, values.begin(), [](uint16_t half) { return widen_half(half); });
  } else {
    std::ranges::transform(halves, values.begin(), [](uint16_t half) { return widen(half); });
  }
}

void StoredTensor::read_operands(size_t first, std::span<Bf16> values) const {
  if (dtype == "BF16") {
    read_elements(*this, first, values);
    for (Bf16& value : values) value = flush_tiny(value);
    return;
  }
  std::vector<float> wide(values.size());
  read(first, wide);
  std::ranges::transform(wide, values.begin(), [](float value) { return to_operand(value); });
}

StoredTensors read_safetensors(const std::filesystem::path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  const size_t header_size = read_header_size(*file);
  const size_t data_start = sizeof(uint64_t) + header_size;
  const json header = parse_json(file->read_text(sizeof(uint64_t), header_size), path.string() + ": header");
  if (!header.is_object()) throw InputError("{}: the header is not a JSON object", path.string());
  StoredTensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") tensors.emplace(name, describe(file, name, entry));
  }
  check_layout(tensors, *file, file->size() - data_start);
  for (auto& [name, tensor] : tensors) tensor.offset += data_start;
  return tensors;
}

}  // namespace cobatch
