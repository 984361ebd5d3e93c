// JSON for any struct that lists its fields in a function `fields(value, visit)`.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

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

// Indented, with each list of plain values on one line.
std::string print_json(const Json& json);

}  // namespace cobatch
