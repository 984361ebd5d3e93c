#include "harness/scenario/value.h"

#include <algorithm>

namespace cobatch {

std::string toml_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += code < 0x20 || code == 0x7f ? fmt::format("\\u{:04x}", code) : std::string(1, letter);
  }
  return quoted + '"';
}

const Value* Value::find(std::string_view name) const {
  const auto found = std::ranges::find(items, name, &Value::key);
  return found == items.end() ? nullptr : &*found;
}

const std::vector<Value>& Value::list(std::string_view name) const {
  static const std::vector<Value> kNone;
  const Value* value = find(name);
  return value == nullptr ? kNone : value->items;
}

std::string Value::canonical(std::initializer_list<std::string_view> skipped) const {
  if (kind == Kind::kText) return fmt::format("{}:{}", text.size(), text);
  if (kind == Kind::kNumber) return fmt::format("{}", number);
  if (kind == Kind::kInteger || kind == Kind::kFlag) return std::to_string(integer);
  std::string joined = "(";
  for (const Value& item : items) {  // a table's keys are in order of name
    if (kind == Kind::kList) joined += item.canonical(skipped) + ",";
    if (kind == Kind::kTable && std::ranges::count(skipped, item.key) == 0)
      joined += item.key + "=" + item.canonical() + ",";
  }
  return joined + ")";
}

std::string Value::toml() const {
  if (kind == Kind::kText) return toml_string(text);
  if (kind == Kind::kFlag) return integer != 0 ? "true" : "false";
  if (kind == Kind::kNumber || kind == Kind::kInteger) return canonical();
  std::string joined;
  for (const Value& item : items)
    joined += (joined.empty() ? "" : ", ") + (kind == Kind::kTable ? item.key + " = " : "") + item.toml();
  return kind == Kind::kTable ? "{ " + joined + " }" : "[" + joined + "]";
}

std::string Value::json() const {
  if (kind != Kind::kList && kind != Kind::kTable) return toml();
  std::string joined;
  for (const Value& item : items)
    joined +=
        (joined.empty() ? "" : ",") + (kind == Kind::kTable ? toml_string(item.key) + ":" : "") + item.json();
  return kind == Kind::kTable ? "{" + joined + "}" : "[" + joined + "]";
}

void Value::fail(std::string_view cause) const {
  if (!file) throw PlacedError("{}", cause);
  throw PlacedError("{}:{}: {}", *file, std::max<size_t>(line, 1), cause);
}

}  // namespace cobatch
