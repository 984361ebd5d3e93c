#include "harness/scenario/type.h"

#include <fmt/format.h>

#include <charconv>

namespace cobatch {

Type Type::flag() { return {Kind::kFlag, 0, 0, false, {}, {}, {}}; }
Type Type::integer(double least, double most) { return {Kind::kInteger, least, most, false, {}, {}, {}}; }
Type Type::number(double least, double most) { return {Kind::kNumber, least, most, false, {}, {}, {}}; }
Type Type::positive(double most) { return {Kind::kNumber, 0, most, true, {}, {}, {}}; }
Type Type::text() { return {Kind::kText, 0, 0, false, {}, {}, {}}; }
Type Type::choice(std::span<const std::string_view> names) {
  return {Kind::kChoice, 0, 0, false, {names.begin(), names.end()}, {}, {}};
}
Type Type::list(Type item, double most) { return {Kind::kList, 1, most, false, {}, {std::move(item)}, {}}; }
Type Type::table(std::vector<Key> keys) { return {Kind::kTable, 0, 0, false, {}, {}, std::move(keys)}; }
Type Type::free_table() { return {Kind::kFreeTable, 0, 0, false, {}, {}, {}}; }
Type Type::either(Type first, Type second) {
  return {Kind::kEither, 0, 0, false, {}, {std::move(first), std::move(second)}, {}};
}

std::string Type::describe() const {
  switch (kind) {
    case Kind::kFlag:
      return "true or false";
    case Kind::kInteger:
      return fmt::format("a whole number from {:.0f} to {:.0f}", least, most);
    case Kind::kNumber:
      return fmt::format("a number {} {} {} {}", above_least ? "above" : "from", least,
                         above_least ? "and up to" : "to", most);
    case Kind::kChoice:
      return fmt::format("one of \"{}\"", fmt::join(names, "\", \""));
    case Kind::kList:
      return fmt::format("a list, each item {}", inner[0].describe());
    case Kind::kTable:
    case Kind::kFreeTable:
      return "a table";
    case Kind::kEither:
      return fmt::format("{}, or {}", inner[0].describe(), inner[1].describe());
    case Kind::kText:
      break;
  }
  return "text in quotes";
}

Value parse_argument(const std::string& text, const Key& key, std::string_view option) {
  Value value;
  value.key = key.name;
  if (key.type.kind == Type::Kind::kChoice) {
    value.integer = static_cast<int64_t>(parse_name(option, text, key.type.names));
    return value;
  }
  const char* end = text.data() + text.size();
  const auto parses_as = [&](auto& number) {
    return std::from_chars(text.data(), end, number) == std::from_chars_result{end, {}};
  };
  if (!parses_as(value.number) || !key.type.admits(value.number) ||
      (key.type.kind == Type::Kind::kInteger && !parses_as(value.integer))) {
    throw InputError("{} must be {}, not '{}'", option, key.type.describe(), text);
  }
  return value;
}

}  // namespace cobatch
