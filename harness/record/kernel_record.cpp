#include "harness/record/kernel_record.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/files.h"
#include "engine/base/json_file.h"
#include "harness/record/json.h"

#define COBATCH_FIELD(name) visit(#name, value.name)

namespace cobatch::kernel {

// NOLINTBEGIN(misc-use-internal-linkage): lookup by argument does not enter an unnamed namespace
void fields(Batch& value, const auto& visit) {
  COBATCH_FIELD(rows);
  COBATCH_FIELD(first);
  COBATCH_FIELD(shift);
  COBATCH_FIELD(crowd);
  COBATCH_FIELD(neighbours);
  COBATCH_FIELD(before);
  COBATCH_FIELD(dirt);
  COBATCH_FIELD(offset);
  COBATCH_FIELD(threads);
  COBATCH_FIELD(keys);
  COBATCH_FIELD(queries);
  COBATCH_FIELD(prefill);
}

void fields(Finding& value, const auto& visit) {
  COBATCH_FIELD(check);
  COBATCH_FIELD(threshold);
  COBATCH_FIELD(unit);
  COBATCH_FIELD(text);
  COBATCH_FIELD(reference);
  COBATCH_FIELD(call);
  COBATCH_FIELD(orders);
  COBATCH_FIELD(replay);
}

void fields(Fingerprint& value, const auto& visit) {
  COBATCH_FIELD(unit);
  COBATCH_FIELD(sizes);
  COBATCH_FIELD(hashes);
}

void fields(Sample& value, const auto& visit) {
  COBATCH_FIELD(rows);
  COBATCH_FIELD(values);
}

void fields(Timing& value, const auto& visit) {
  COBATCH_FIELD(rows);
  COBATCH_FIELD(seconds);
}

void fields(Change& value, const auto& visit) {
  COBATCH_FIELD(same_bits);
  COBATCH_FIELD(where);
  COBATCH_FIELD(sampled);
  COBATCH_FIELD(changed);
  COBATCH_FIELD(median_ulp);
  COBATCH_FIELD(max_ulp);
  COBATCH_FIELD(speed_ratios);
}

void fields(Result& value, const auto& visit) {
  COBATCH_FIELD(op);
  COBATCH_FIELD(dtype);
  COBATCH_FIELD(shape);
  COBATCH_FIELD(verdict);
  COBATCH_FIELD(declined);
  COBATCH_FIELD(swept);
  COBATCH_FIELD(edges);
  COBATCH_FIELD(threads);
  COBATCH_FIELD(checks);
  COBATCH_FIELD(calls);
  COBATCH_FIELD(switches);
  COBATCH_FIELD(first_row_switches);
  COBATCH_FIELD(agreeing);
  COBATCH_FIELD(expert_switches);
  COBATCH_FIELD(error);
  COBATCH_FIELD(findings);
  COBATCH_FIELD(timings);
  COBATCH_FIELD(change);
  COBATCH_FIELD(fingerprints);
  COBATCH_FIELD(samples);
}

void fields(Description& value, const auto& visit) {
  COBATCH_FIELD(name);
  COBATCH_FIELD(versions);
  COBATCH_FIELD(device);
  COBATCH_FIELD(ops);
  COBATCH_FIELD(dtypes);
  COBATCH_FIELD(precision);
  COBATCH_FIELD(takes_threads);
  COBATCH_FIELD(scratch_bytes);
}

void fields(Record& value, const auto& visit) {
  COBATCH_FIELD(format);
  COBATCH_FIELD(cobatch);
  COBATCH_FIELD(kernel);
  COBATCH_FIELD(command);
  COBATCH_FIELD(verdict);
  COBATCH_FIELD(passed);
  COBATCH_FIELD(switches);
  COBATCH_FIELD(accurate);
  COBATCH_FIELD(against);
  COBATCH_FIELD(same_bits);
  COBATCH_FIELD(results);
}
// NOLINTEND(misc-use-internal-linkage)

#undef COBATCH_FIELD

namespace {

constexpr size_t kMaxRecordBytes = size_t{256} << 20;

}  // namespace

template <class T>
std::string serialise(const T& value) {
  return print_json(encode(value));
}

template <class T>
T deserialise(std::string_view text, const std::string& origin) {
  const nlohmann::json json = parse_json(text, origin);
  T value;
  try {
    if (json.contains("format") && json.at("format") != kFormat) {
      throw InputError("it has format {}, and this cobatch reads format {}", json.at("format").dump(),
                       kFormat);
    }
    decode(json, value, "record");
  } catch (const std::exception& error) {
    throw InputError("{}: not a usable record of `cobatch kernel`: {:.200}", origin, error.what());
  }
  return value;
}

template std::string serialise(const Record&);
template std::string serialise(const Result&);
template std::string serialise(const Description&);
template Result deserialise(std::string_view, const std::string&);
template Description deserialise(std::string_view, const std::string&);

Record read_record(const std::string& path) {
  auto record = deserialise<Record>(read_file(path, kMaxRecordBytes), path);
  if (record.kernel.name.empty()) throw InputError("{}: not a record of `cobatch kernel`", path);
  return record;
}

std::string shape_text(const Shape& shape) { return fmt::format("{}", fmt::join(shape, "x")); }

std::string label(const Result& result) {
  return fmt::format("{} {} {}", name_of(result.op), name_of(result.dtype), shape_text(result.shape));
}

std::string ranges_text(const std::vector<size_t>& sizes, const std::vector<size_t>& all) {
  const auto successor = [&](size_t size) {
    const auto next = std::ranges::upper_bound(all, size);
    return next == all.end() ? size + 1 : *next;
  };
  std::string text;
  for (size_t start = 0, end = 0; start < sizes.size(); start = ++end) {
    while (end + 1 < sizes.size() && sizes[end + 1] == successor(sizes[end])) ++end;
    text += fmt::format("{}{}", start == 0 ? "" : ", ", sizes[start]);
    if (end > start) text += fmt::format("-{}", sizes[end]);
  }
  return text;
}

}  // namespace cobatch::kernel
