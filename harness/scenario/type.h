// The grammar of a TOML file as data, so that checking, messages and documentation share one table.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "harness/scenario/value.h"

namespace cobatch {

struct Key;

struct Type {
  enum class Kind : uint8_t { kFlag, kInteger, kNumber, kText, kChoice, kList, kTable, kEither, kFreeTable };

  Kind kind = Kind::kText;
  double least = 0;  // the bounds of a number, or of a list's length
  double most = 0;
  bool above_least = false;
  std::vector<std::string_view> names;  // of a choice
  std::vector<Type> inner;              // a list's items, or the alternatives
  std::vector<Key> keys;

  static Type flag();
  static Type integer(double least, double most);
  static Type number(double least, double most);
  static Type positive(double most);
  static Type text();
  static Type choice(std::span<const std::string_view> names);
  static Type list(Type item, double most = 1e6);  // a lone item stands for a list of one
  static Type table(std::vector<Key> keys);
  static Type free_table();                     // any keys, with any values that JSON has too
  static Type either(Type first, Type second);  // of different TOML types

  template <Named Enum>
  static Type choice() {
    return choice(enum_names(Enum{}));
  }

  bool admits(double value) const { return (above_least ? value > least : value >= least) && value <= most; }

  // Such as "a whole number from 1 to 8".
  std::string describe() const;
};

struct Key {
  std::string_view name;
  Type type;
  std::string_view help;
};

// A number or a choice that was given on the command line as `option`.
Value parse_argument(const std::string& text, const Key& key, std::string_view option);

// Parses TOML and checks it against `type`. An error names the file, the line and the cause.
Value parse_toml(std::string_view text, const std::string& file, const Type& type);

}  // namespace cobatch
