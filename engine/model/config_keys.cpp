#include "engine/model/config_keys.h"

#include <algorithm>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/names.h"

namespace cobatch {

using nlohmann::json;

ConfigKeys::ConfigKeys(json values, std::string_view text, std::string origin)
    : values_(std::move(values)), text_(text), origin_(std::move(origin)) {
  if (!values_.is_object()) throw InputError("{}: a config must be a JSON object", origin_);
}

const json& ConfigKeys::find(const std::string& key) {
  static const json kNull;
  read_.insert(key);
  if (const auto value = values_.find(key); value != values_.end()) return *value;
  const auto fallback = defaults_.find(key);
  return fallback == defaults_.end() ? kNull : *fallback;
}

const json& ConfigKeys::need(const std::string& key) {
  const json& value = find(key);
  if (!value.is_null()) return value;
  if (!has_default(key) || defaults_[key].is_null()) fail(key, "is missing");
  return defaults_[key];
}

size_t ConfigKeys::count(const std::string& key, size_t least, size_t most) {
  const json& value = need(key);
  if (!value.is_number_unsigned() || value.get<size_t>() < least || value.get<size_t>() > most) {
    fail(key, fmt::format("must be a whole number from {} to {}, not {:.60}", least, most, value.dump()));
  }
  return value;
}

float ConfigKeys::number(const std::string& key, double least, double most) {
  const json& value = need(key);
  if (!value.is_number() || value.get<double>() < least || value.get<double>() > most) {
    fail(key, fmt::format("must be a number from {} to {}, not {:.60}", least, most, value.dump()));
  }
  return value;
}

bool ConfigKeys::flag(const std::string& key) {
  const json& value = need(key);
  if (!value.is_boolean()) fail(key, fmt::format("must be true or false, not {:.60}", value.dump()));
  return value;
}

std::string ConfigKeys::text(const std::string& key) {
  const json& value = need(key);
  if (!value.is_string()) fail(key, fmt::format("must be text, not {:.60}", value.dump()));
  return value;
}

ConfigKeys ConfigKeys::object(const std::string& key) {
  const json& value = find(key);
  if (!value.is_null() && !value.is_object()) fail(key, "must be an object");
  return {value.is_null() ? json::object() : value, text_, origin_};
}

std::vector<size_t> ConfigKeys::counts(const std::string& key, size_t most) {
  std::vector<size_t> all;
  for (const json& item : find(key)) {
    if (!item.is_number_unsigned() || item.get<size_t>() > most)
      fail(key, fmt::format("must list whole numbers up to {}, not {:.60}", most, item.dump()));
    all.push_back(item);
  }
  return all;
}

void ConfigKeys::require(const std::string& key, const json& supported) {
  const json& value = find(key);
  if (value.is_null() || value == supported) return;
  fail(key, fmt::format("= {:.200} is not supported; only {} is", value.dump(), supported.dump()));
}

void ConfigKeys::refuse_unread(bool (*harmless)(const std::string&)) const {
  for (const auto& [key, value] : values_.items()) {
    if (value.is_null() || read_.contains(key) || harmless(key)) continue;
    const std::vector<std::string_view> known(read_.begin(), read_.end());
    const auto near = nearest_name(key, known);
    fail(key, near ? fmt::format("is not a setting of this architecture; did you mean '{}'?", *near)
                   : "is not a supported setting of this architecture; remove it if it has no effect");
  }
}

void ConfigKeys::fail(const std::string& key, std::string_view cause) const {
  const size_t offset = text_.find('"' + key + '"');
  if (offset == std::string_view::npos) throw InputError("{}: '{}' {}", origin_, key, cause);
  throw InputError("{}:{}: '{}' {}", origin_, 1 + std::ranges::count(text_.substr(0, offset), '\n'), key,
                   cause);
}

}  // namespace cobatch
