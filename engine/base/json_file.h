#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace cobatch {

// Parses one JSON document, or throws an InputError that starts with `origin`. A repeated key is refused,
// because either of its values could be the one that was meant.
nlohmann::json parse_json(std::string_view text, const std::string& origin);

}  // namespace cobatch
