#include "engine/base/json_file.h"

#include <set>
#include <vector>

#include "engine/base/error.h"

namespace cobatch {
namespace {

using nlohmann::json;

constexpr size_t kMaxDepth = 64;

// A pass of its own, since the library's parser callback takes quadratic time on objects with many keys.
class StructureCheck : public json::json_sax_t {
 public:
  explicit StructureCheck(const std::string& origin) : origin_(origin) {}

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool start_array(size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }

  bool start_object(size_t) override {
    if (keys_.size() == kMaxDepth) throw InputError("{}: nested deeper than {} levels", origin_, kMaxDepth);
    keys_.emplace_back();
    return true;
  }
  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second) throw InputError("{}: the key '{}' appears twice", origin_, name);
    return true;
  }
  bool end_object() override {
    keys_.pop_back();
    return true;
  }
  bool parse_error(size_t, const std::string& last_read, const json::exception& error) override {
    if (last_read.ends_with('N') || last_read.ends_with('I')) {  // as Python writes them
      throw InputError("{}: it holds NaN or Infinity, which JSON does not allow", origin_);
    }
    const std::string_view message = error.what();  // starts with the library's own "[code] "
    throw InputError("{}: not valid JSON: {:.300}", origin_, message.substr(message.find("] ") + 2));
  }

 private:
  const std::string& origin_;
  std::vector<std::set<std::string>> keys_;
};

}  // namespace

json parse_json(std::string_view text, const std::string& origin) {
  StructureCheck check(origin);
  json::sax_parse(text, &check);
  return json::parse(text);
}

}  // namespace cobatch
