#pragma once

#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "engine/base/function_ref.h"
#include "harness/text/vocabulary.h"

namespace cobatch {

inline constexpr size_t kMaxTokenizerBytes = size_t{128} << 20;

// Two tokens that BPE may join.
struct MergeRule {
  std::string joined;
  size_t left_size = 0;
};

// The two large tables of a tokenizer.json are kept out of the JSON tree, which is slow to build.
struct TokenizerFile {
  nlohmann::json settings;
  Vocabulary vocabulary;
  std::vector<MergeRule> merges;  // by rank
};

TokenizerFile parse_tokenizer_file(std::string_view text);

// Visits the steps of one stage, whether it is null, one step, or a Sequence with its steps under `list`.
void for_each_step(const nlohmann::json& stage, const char* list,
                   FunctionRef<void(const std::string& type, const nlohmann::json& step)> visit);

// The library takes null for a missing key.
template <class Value>
Value setting_or(const nlohmann::json& object, const char* key, const Value& fallback) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? fallback : found->get<Value>();
}

}  // namespace cobatch
