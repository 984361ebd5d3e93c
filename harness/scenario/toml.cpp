#include <toml++/toml.h>

#include <algorithm>

#include "harness/scenario/type.h"

namespace cobatch {
namespace {

using Kind = Type::Kind;

bool fits(const toml::node& node, const Type& type) {
  switch (type.kind) {
    case Kind::kFlag:
      return node.is_boolean();
    case Kind::kInteger:
      return node.is_integer();
    case Kind::kNumber:
      return node.is_number();
    case Kind::kList:
      return node.is_array() || fits(node, type.inner[0]);
    case Kind::kTable:
    case Kind::kFreeTable:
      return node.is_table();
    case Kind::kEither:
      return fits(node, type.inner[0]) || fits(node, type.inner[1]);
    case Kind::kText:
    case Kind::kChoice:
      break;
  }
  return node.is_string();
}

std::string show(const toml::node& node) {
  if (node.is_string()) return fmt::format("the text \"{:.60}\"", node.as_string()->get());
  if (node.is_integer()) return fmt::format("{}", node.as_integer()->get());
  if (node.is_floating_point()) return fmt::format("{:#}", node.as_floating_point()->get());
  if (node.is_boolean()) return fmt::format("{}", node.as_boolean()->get());
  return node.is_array() ? "a list" : node.is_table() ? "a table" : "a date or time";
}

// The table, if any, below `type` that has this key: a key is often right but under the wrong heading.
std::string_view home_of(std::string_view name, const Type& type, std::string_view own_name) {
  for (const Key& key : type.keys) {
    if (key.name == name) return own_name;
  }
  for (const Key& key : type.keys) {
    if (const auto home = home_of(name, key.type, key.name); !home.empty()) return home;
  }
  for (const Type& inner : type.inner) {
    if (const auto home = home_of(name, inner, own_name); !home.empty()) return home;
  }
  return {};
}

// toml++ limits the nesting of values, but recurses without limit into a key such as a.a.a.
void refuse_deep_keys(std::string_view text, const std::string& file) {
  constexpr size_t kMaxDots = 4096;
  size_t line = 1;
  size_t dots = 0;
  for (const char letter : text) {
    line += letter == '\n' ? 1 : 0;
    dots = letter == '\n' ? 0 : dots + (letter == '.' ? 1 : 0);
    if (dots > kMaxDots)
      throw InputError("{}:{}: the line has more than {} dots, which is the limit", file, line, kMaxDots);
  }
}

class Checker {
 public:
  Checker(const std::string& file, const Type& root)
      : file_(std::make_shared<std::string>(file)), root_(root) {}

  Value check(const toml::node& node, const Type& type, std::string_view key) const {
    Value value = place(key, node.source());
    const auto refuse = [&] {
      value.fail(fmt::format("'{}' must be {}, not {}", key, type.describe(), show(node)));
    };
    if (!fits(node, type)) refuse();
    switch (type.kind) {
      case Kind::kEither:
        return check(node, type.inner[fits(node, type.inner[0]) ? 0 : 1], key);
      case Kind::kFlag:
        value.kind = Value::Kind::kFlag;
        value.integer = node.as_boolean()->get() ? 1 : 0;
        break;
      case Kind::kInteger:
      case Kind::kNumber:
        value.kind = type.kind == Kind::kInteger ? Value::Kind::kInteger : Value::Kind::kNumber;
        value.integer = node.is_integer() ? node.as_integer()->get() : 0;
        value.number =
            node.is_integer() ? static_cast<double>(value.integer) : node.as_floating_point()->get();
        if (!type.admits(value.number)) refuse();
        break;
      case Kind::kText:
      case Kind::kChoice:
        check_text(node.as_string()->get(), type, value);
        break;
      case Kind::kList:
        check_list(node, type, value);
        break;
      case Kind::kTable:
        check_table(*node.as_table(), type, value);
        break;
      case Kind::kFreeTable:
        return take_free(node, key);
    }
    return value;
  }

  Value place(std::string_view key, const toml::source_region& source) const {
    Value value;
    value.key = key;
    value.file = file_;
    value.line = source.begin.line;
    return value;
  }

 private:
  static void check_text(const std::string& text, const Type& type, Value& value) {
    value.kind = Value::Kind::kText;
    value.text = text;
    if (type.kind != Kind::kChoice) return;
    const size_t index = value.blaming([&] { return parse_name(value.key, text, type.names); });
    value.integer = static_cast<int64_t>(index);
    value.text = type.names[index];
  }

  Value take_free(const toml::node& node, std::string_view key) const {
    Value value = place(key, node.source());
    if (const toml::table* table = node.as_table()) {
      for (const auto& [name, inner] : *table) value.items.push_back(take_free(inner, name.str()));
    } else if (const toml::array* list = node.as_array()) {
      value.kind = Value::Kind::kList;
      for (const toml::node& item : *list) value.items.push_back(take_free(item, key));
    } else {
      constexpr double kHuge = 1e300;
      const Type number = node.is_integer() ? Type::integer(-kHuge, kHuge) : Type::number(-kHuge, kHuge);
      return check(node, node.is_boolean() ? Type::flag() : node.is_number() ? number : Type::text(), key);
    }
    return value;
  }

  void check_list(const toml::node& node, const Type& type, Value& value) const {
    value.kind = Value::Kind::kList;
    if (!node.is_array()) {
      value.items.push_back(check(node, type.inner[0], value.key));
      return;
    }
    const toml::array& items = *node.as_array();
    if (items.empty()) value.fail(fmt::format("'{}' is an empty list", value.key));
    if (static_cast<double>(items.size()) > type.most) {
      value.fail(fmt::format("'{}' has {} items; the limit is {:.0f}", value.key, items.size(), type.most));
    }
    value.items.reserve(items.size());
    for (const toml::node& item : items) value.items.push_back(check(item, type.inner[0], value.key));
  }

  void check_table(const toml::table& table, const Type& type, Value& value) const {
    for (const auto& [name, node] : table) {
      const auto key = std::ranges::find(type.keys, name.str(), &Key::name);
      if (key == type.keys.end()) {
        place(name.str(), name.source())
            .fail(fmt::format("unknown key '{}'; {}", name.str(), advise(name.str(), type)));
      }
      value.items.push_back(check(node, key->type, key->name));
    }
  }

  std::string advise(std::string_view name, const Type& table) const {
    std::vector<std::string_view> known;
    known.reserve(table.keys.size());
    for (const Key& key : table.keys) known.push_back(key.name);
    const std::string_view home = home_of(name, root_, "the top of the file");
    if (home.empty() || nearest_name(name, known)) return suggest(name, known);
    return fmt::format("it belongs {} {}", home.starts_with("the ") ? "at" : "in", home);
  }

  std::shared_ptr<const std::string> file_;
  const Type& root_;
};

}  // namespace

Value parse_toml(std::string_view text, const std::string& file, const Type& type) {
  const Checker checker(file, type);
  refuse_deep_keys(text, file);
  try {
    return checker.check(toml::parse(text), type, "");
  } catch (const toml::parse_error& error) {
    checker.place("", error.source()).fail(fmt::format("not valid TOML: {}", error.description()));
  }
}

}  // namespace cobatch
