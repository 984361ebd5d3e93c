#include "harness/record/json.h"

#include <algorithm>

namespace cobatch {
namespace {

bool is_flat(const Json& json) {
  return json.is_primitive() || std::all_of(json.begin(), json.end(), [&](const Json& item) {
           return item.is_primitive() || (json.is_object() && item.is_array() && is_flat(item));
         });
}

void print(const Json& json, size_t depth, std::string& out) {
  if (is_flat(json) && (depth > 0 || json.empty())) {
    out += compact_json(json);
    return;
  }
  out += json.is_object() ? '{' : '[';
  for (auto item = json.begin(); item != json.end(); ++item) {
    out += item == json.begin() ? "\n" : ",\n";
    out.append(2 * depth + 2, ' ');
    if (json.is_object()) out += compact_json(item.key()) + ": ";
    print(*item, depth + 1, out);
  }
  out += '\n';
  out.append(2 * depth, ' ');
  out += json.is_object() ? '}' : ']';
}

}  // namespace

std::string compact_json(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string print_json(const Json& json) {
  std::string out;
  print(json, 0, out);
  return out + '\n';
}

}  // namespace cobatch
