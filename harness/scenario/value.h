#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/names.h"

namespace cobatch {

// An error that already names its place in a file.
class PlacedError : public InputError {
 public:
  using InputError::InputError;
};

// `text` as a TOML string, with its quotes.
std::string toml_string(std::string_view text);

// A piece of a scenario file that has passed its Type, so reading it needs no further check.
struct Value {
  enum class Kind : uint8_t { kFlag, kInteger, kNumber, kText, kList, kTable };

  Kind kind = Kind::kTable;
  std::string key;
  std::shared_ptr<const std::string> file;
  size_t line = 0;

  int64_t integer = 0;  // also a flag, or the index of a choice
  double number = 0;
  std::string text;          // a choice is in its listed spelling
  std::vector<Value> items;  // of a list or a table

  const Value* find(std::string_view name) const;
  const std::vector<Value>& list(std::string_view name) const;  // empty if absent

  template <class T>
  T as() const {
    if constexpr (std::is_same_v<T, std::string>) {
      return text;
    } else if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(number);
    } else {
      return static_cast<T>(integer);
    }
  }

  // Leaves `target` alone if the key is absent.
  template <class T>
  void read(std::string_view name, T& target) const {
    if (const Value* value = find(name)) target = value->as<T>();
  }
  template <class T>
  void read(std::string_view name, std::optional<T>& target) const {
    if (const Value* value = find(name)) target = value->as<T>();
  }

  // The same text for the same content, however it was typed. It leaves out the keys in `skipped`.
  std::string canonical(std::initializer_list<std::string_view> skipped = {}) const;

  // As it could be written after a key.
  std::string toml() const;
  std::string json() const;

  [[noreturn]] void fail(std::string_view cause) const;

  // Runs `action`, and puts this value's place before the message of an InputError from it.
  template <class Action>
  auto blaming(const Action& action) const {
    try {
      return action();
    } catch (const PlacedError&) {
      throw;
    } catch (const InputError& error) {
      fail(error.what());
    }
  }
};

}  // namespace cobatch
