#pragma once

#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace cobatch {

// One object of a config.json. It checks each value as it is read, and remembers which keys were.
// A null counts as an absent key.
class ConfigKeys {
 public:
  // `text` is the whole file, for line numbers.
  ConfigKeys(nlohmann::json values, std::string_view text, std::string origin);

  void set_defaults(const nlohmann::json& defaults) { defaults_.update(defaults); }
  bool has_default(const std::string& key) const { return defaults_.contains(key); }

  bool gives(const std::string& key) const { return values_.contains(key) && !values_[key].is_null(); }

  // The key's value, else its default, else null.
  const nlohmann::json& find(const std::string& key);
  bool has(const std::string& key) { return !find(key).is_null(); }

  size_t count(const std::string& key, size_t least, size_t most);
  float number(const std::string& key, double least, double most);
  bool flag(const std::string& key);
  std::string text(const std::string& key);
  ConfigKeys object(const std::string& key);
  ConfigKeys nested(nlohmann::json values) const { return {std::move(values), text_, origin_}; }

  // A list of whole numbers up to `most`. A lone number is a list of one.
  std::vector<size_t> counts(const std::string& key, size_t most);

  // Accepts the key only if it is absent or has this value.
  void require(const std::string& key, const nlohmann::json& supported);

  // Refuses any key that nothing has read, unless `harmless` says that it cannot change a result.
  void refuse_unread(bool (*harmless)(const std::string&)) const;

  [[noreturn]] void fail(const std::string& key, std::string_view cause) const;

 private:
  const nlohmann::json& need(const std::string& key);

  nlohmann::json values_;
  nlohmann::json defaults_ = nlohmann::json::object();
  std::string_view text_;
  std::string origin_;
  std::set<std::string> read_;
};

}  // namespace cobatch
