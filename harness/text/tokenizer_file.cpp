#include "harness/text/tokenizer_file.h"

#include <algorithm>

#include "engine/base/error.h"

namespace cobatch {
namespace {

using nlohmann::json;

class TokenizerFileReader final : public json::json_sax_t {
 public:
  explicit TokenizerFileReader(TokenizerFile& file) : file_(file) {}

  bool null() override { return store(nullptr); }
  bool boolean(bool value) override { return store(value); }
  bool number_integer(number_integer_t value) override { return store(value); }
  bool number_float(number_float_t value, const string_t&) override { return store(value); }
  bool binary(binary_t&) override { return false; }

  bool number_unsigned(number_unsigned_t value) override {
    if (place_ != Place::kVocabulary) return store(value);
    file_.vocabulary.add(key_, value);
    return true;
  }

  bool string(string_t& value) override {
    if (place_ == Place::kMerges) {
      const size_t space = value.find(' ');
      if (std::ranges::count(value, ' ') != 1) refuse_merge();
      file_.merges.push_back({value.erase(space, 1), space});
    } else if (place_ == Place::kMergePair) {
      if (parts_++ == 0) pair_.left_size = value.size();
      pair_.joined += value;
    } else {
      store(value);
    }
    return true;
  }

  bool key(string_t& name) override {
    key_ = name;
    return true;
  }

  bool start_object(size_t) override {
    const bool is_vocabulary = at_model_key("vocab");
    open(json::object());
    if (is_vocabulary) place_ = Place::kVocabulary;
    return true;
  }

  bool start_array(size_t) override {
    if (place_ == Place::kMerges) {
      place_ = Place::kMergePair;
      parts_ = 0;
      return true;
    }
    const bool is_merges = at_model_key("merges");
    open(json::array());
    if (is_merges) place_ = Place::kMerges;
    return true;
  }

  bool end_object() override {
    open_.pop_back();
    place_ = Place::kSettings;
    return true;
  }

  bool end_array() override {
    if (place_ != Place::kMergePair) return end_object();
    if (parts_ != 2) refuse_merge();
    file_.merges.push_back(std::exchange(pair_, {}));
    place_ = Place::kMerges;
    return true;
  }

  bool parse_error(size_t, const std::string&, const json::exception& error) override { throw error; }

 private:
  enum class Place : uint8_t { kSettings, kVocabulary, kMerges, kMergePair };
  static constexpr size_t kMaxDepth = 64;

  [[noreturn]] void refuse_merge() const {
    throw InputError("merge {} is not a pair of tokens", file_.merges.size() + 1);
  }

  bool at_model_key(std::string_view name) const {
    return open_.size() == 2 && key_ == name && file_.settings.contains("model") &&
           open_.back() == &file_.settings["model"];
  }

  json& next_value() {
    if (place_ == Place::kVocabulary) throw InputError("the token '{:.100}' has no valid id", key_);
    if (place_ != Place::kSettings) refuse_merge();
    if (open_.empty()) return file_.settings;
    json& parent = *open_.back();
    if (parent.is_array()) return parent.emplace_back();
    if (parent.contains(key_)) throw InputError("the key '{:.100}' appears twice", key_);
    return parent[key_];
  }

  bool store(json value) {
    next_value() = std::move(value);
    return true;
  }

  void open(json container) {
    if (open_.size() == kMaxDepth) throw InputError("nested deeper than {} levels", kMaxDepth);
    open_.push_back(&(next_value() = std::move(container)));
  }

  TokenizerFile& file_;
  std::vector<json*> open_;
  Place place_ = Place::kSettings;
  std::string key_;
  MergeRule pair_;
  size_t parts_ = 0;
};

}  // namespace

TokenizerFile parse_tokenizer_file(std::string_view text) {
  TokenizerFile file;
  TokenizerFileReader reader(file);
  json::sax_parse(text, &reader);
  return file;
}

void for_each_step(const json& stage, const char* list,
                   FunctionRef<void(const std::string& type, const json& step)> visit) {
  if (stage.is_null()) return;
  const std::string type = stage.at("type");
  if (type != "Sequence") {
    visit(type, stage);
    return;
  }
  for (const json& step : stage.at(list)) for_each_step(step, list, visit);
}

}  // namespace cobatch
