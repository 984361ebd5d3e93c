#include "harness/scenario/value.h"

#include <algorithm>

namespace cobatch {

const Value* Value::find(std::string_view name) const {
  const auto found = std::ranges::find(items, name, &Value::key);
  return found == items.end() ? nullptr : &*found;
}

const std::vector<Value>& Value::list(std::string_view name) const {
  static const std::vector<Value> kNone;
  const Value* value = find(name);
  return value == nullptr ? kNone : value->items;
}

void Value::fail(std::string_view cause) const {
  if (!file) throw PlacedError("{}", cause);
  throw PlacedError("{}:{}: {}", *file, std::max<size_t>(line, 1), cause);
}

}  // namespace cobatch
