#include "harness/record/record.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "engine/base/files.h"
#include "engine/base/json_file.h"
#include "harness/record/fields.h"

namespace cobatch {
namespace {

constexpr size_t kMaxRecordBytes = size_t{1} << 31;

// Reports index by these, so a file that was edited by hand must not slip through.
void check_consistent(const Record& record) {
  if (record.shard.index < 1 || record.shard.index > record.shard.count || record.shard.count > kMaxShards) {
    throw InputError("there is no shard {} of {}", record.shard.index, record.shard.count);
  }
  for (const Result& result : record.results) {
    if (result.engine.empty()) throw InputError("a result has no engine");
    for (const CaseRow& row : result.cases) {
      const auto is_value = [](int at, const AxisRow& axis) {
        return at >= -1 && at < std::ssize(axis.values);
      };
      if (!std::ranges::equal(row.at, result.axes, is_value))
        throw InputError("case {} of '{}' does not fit its axes", row.number, result.engine);
    }
  }
}

}  // namespace

std::string to_json(const Record& record) { return print_json(encode(record)); }

Record read_record(const std::filesystem::path& path) {
  const nlohmann::json json = parse_json(read_file(path, kMaxRecordBytes), path.string());
  Record record;
  try {
    if (!json.contains("format")) throw InputError("this is not a record from 'cobatch run --json'");
    decode(json["format"], record.format, "format");
    if (record.format > kRecordFormat) {
      throw InputError("it has format {}, and this cobatch reads up to {}; upgrade cobatch", record.format,
                       kRecordFormat);
    }
    if (!json.contains("results")) throw InputError("this is not a record from 'cobatch run --json'");
    decode(json, record, "the record");
    check_consistent(record);
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
  return record;
}

std::string to_line(const Result& result) { return compact_json(encode(result)) + '\n'; }

Result result_from_line(std::string_view line) {
  Result result;
  decode(nlohmann::json::parse(line), result, "a result");
  return result;
}

Record merge(std::vector<Record> records) {
  Record merged = records.front();
  merged.results.clear();
  merged.gaps.clear();
  std::map<std::pair<std::string, size_t>, std::vector<Record*>> runs;  // by suite and number of shards
  for (Record& record : records) {
    if (record.numerics != merged.numerics)
      throw InputError("the records have numerics versions {} and {}", merged.numerics, record.numerics);
    if (record.suite != merged.suite) merged.suite.clear();
    runs[{record.suite, record.shard.count}].push_back(&record);
  }
  std::set<std::pair<std::string, std::string>> rows;
  for (const Record& first : records) {
    const std::vector<Record*> shards = std::exchange(runs[{first.suite, first.shard.count}], {});
    const auto start = std::ssize(merged.results);
    std::set<size_t> present;
    for (Record* shard : shards) {
      present.insert(shard->shard.index);
      merged.partial = merged.partial || shard->partial;
      for (std::string& gap : shard->gaps) merged.mark_partial(std::move(gap));
      for (Result& result : shard->results) {
        if (!rows.emplace(result.scenario, result.engine).second) {
          throw InputError("engine '{}' of {} is in two of the records; to compare runs, use 'cobatch diff'",
                           result.engine, result.scenario);
        }
        merged.results.push_back(std::move(result));
      }
    }
    std::ranges::stable_sort(merged.results.begin() + start, merged.results.end(), {}, &Result::index);
    for (size_t index = 1; !shards.empty() && index <= first.shard.count; ++index) {
      if (!present.contains(index))
        merged.mark_partial(fmt::format("shard {}/{} is missing", index, first.shard.count));
    }
  }
  merged.shard = {};
  return merged;
}

}  // namespace cobatch
