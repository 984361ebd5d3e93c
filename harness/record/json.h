// JSON for any struct that lists its fields in a function `fields(value, visit)`.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/names.h"

namespace cobatch {

using Json = nlohmann::ordered_json;

template <class T>
concept Listed = requires(T& value) { fields(value, [](const char*, auto&) {}); };

template <class T>
Json encode(const T& value) {
  if constexpr (Named<T>) {
    return name_of(value);
  } else if constexpr (Listed<T>) {
    Json object = Json::object();
    fields(const_cast<T&>(value), [&](const char* name, const auto& field) { object[name] = encode(field); });
    return object;
  } else if constexpr (requires { value.has_value(); }) {
    return value ? encode(*value) : Json();
  } else if constexpr (requires { value.front(); } && !std::is_same_v<T, std::string>) {
    Json array = Json::array();
    for (const auto& item : value) array.push_back(encode(item));
    return array;
  } else {
    return value;
  }
}

// A key that is absent keeps its default, so that records from before a field existed still open.
// `name` is for the InputError that a value of the wrong type gets.
template <class T>
void decode(const nlohmann::json& json, T& value, std::string_view name) {
  const auto need = [&](bool fits) {
    if (!fits) throw InputError("'{}' cannot be {:.40}", name, json.dump());
  };
  if constexpr (Named<T>) {
    need(json.is_string());
    value = parse_enum<T>(name, json.get_ref<const std::string&>());
  } else if constexpr (Listed<T>) {
    need(json.is_object());
    fields(value, [&](const char* key, auto& field) {
      if (const auto found = json.find(key); found != json.end()) decode(*found, field, key);
    });
  } else if constexpr (requires { value.has_value(); }) {
    value.reset();
    if (!json.is_null()) decode(json, value.emplace(), name);
  } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, bool>) {
    need(std::is_same_v<T, bool> ? json.is_boolean() : json.is_string());
    value = json.get<T>();
  } else if constexpr (std::is_floating_point_v<T>) {
    need(json.is_number() || json.is_null());  // JSON has no NaN
    value = json.is_null() ? std::numeric_limits<T>::quiet_NaN() : json.get<T>();
  } else if constexpr (std::is_integral_v<T>) {
    need(std::is_signed_v<T> ? json.is_number_integer() : json.is_number_unsigned());
    value = json.get<T>();
  } else {
    need(json.is_array());
    value.clear();
    value.reserve(json.size());
    for (const nlohmann::json& item : json) decode(item, value.emplace_back(), name);
  }
}

// On one line. A file name need not be UTF-8, but JSON must be, so stray bytes become U+FFFD.
std::string compact_json(const Json& json);

// Indented, with each list of plain values on one line.
std::string print_json(const Json& json);

}  // namespace cobatch
