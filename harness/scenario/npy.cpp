#include "harness/scenario/npy.h"

#include <algorithm>
#include <sstream>

#include "engine/base/error.h"
#include "engine/base/files.h"
#include "engine/numerics/rounding.h"

namespace cobatch {
namespace {

// The header is a Python dict, such as {'descr': '<f4', 'fortran_order': False, 'shape': (6, 8), }.
std::string header_field(const std::string& header, const std::string& start, char end) {
  const size_t found = header.find(start);
  if (found == std::string::npos) return "";
  const size_t first = found + start.size();
  return header.substr(first, header.find(end, first) - first);
}

template <class T>
std::vector<float> read_values(const InputFile& file, size_t offset, size_t count) {
  if (file.size() - offset != count * sizeof(T)) {
    throw InputError("{}: its shape needs {} bytes and it holds {}", file.path().string(), count * sizeof(T),
                     file.size() - offset);
  }
  std::vector<T> stored(count);
  file.read(offset, std::as_writable_bytes(std::span(stored)));
  std::vector<float> values(count);
  std::ranges::transform(stored, values.begin(), [](T value) {
    if constexpr (std::is_integral_v<T>) {
      return widen_half(value);
    } else {
      return static_cast<float>(value);
    }
  });
  return values;
}

std::vector<float> from_fortran_order(const FloatArray& array) {
  std::vector<float> values(array.values.size());
  for (size_t source = 0; source < values.size(); ++source) {
    size_t rest = source;
    size_t target = 0;
    for (const size_t length : array.shape) {
      target = target * length + rest % length;
      rest /= length;
    }
    values[target] = array.values[source];
  }
  return values;
}

}  // namespace

FloatArray read_npy(const std::filesystem::path& path, size_t max_values) {
  const InputFile file(path);
  const std::string start = file.read_text(0, std::min<size_t>(file.size(), 1 << 16));
  const size_t dict =
      start.find('{', start.size() > 6 && start[6] == 1 ? 10 : 12);  // after magic, version and length
  const size_t end = start.find('\n', dict);
  if (!start.starts_with("\x93NUMPY") || end == std::string::npos)
    throw InputError("{}: not a .npy file", path.string());
  const std::string header = start.substr(dict, end - dict);

  FloatArray array;
  size_t count = 1;
  std::istringstream lengths(header_field(header, "'shape': (", ')'));
  for (size_t length = 0; lengths >> length; lengths.ignore()) {
    array.shape.push_back(length);
    if (__builtin_mul_overflow(count, length, &count) || count > max_values)
      throw InputError("{}: it has more than {} values, which is the limit", path.string(), max_values);
  }
  const std::string type = header_field(header, "'descr': '", '\'');
  if (type == "<f2") {
    array.values = read_values<uint16_t>(file, end + 1, count);
  } else if (type == "<f4") {
    array.values = read_values<float>(file, end + 1, count);
  } else if (type == "<f8") {
    array.values = read_values<double>(file, end + 1, count);
  } else {
    throw InputError("{}: its values are '{}'; save them as little-endian float16, float32 or float64",
                     path.string(), type);
  }
  if (header_field(header, "'fortran_order': ", ',') == "True") array.values = from_fortran_order(array);
  return array;
}

}  // namespace cobatch
