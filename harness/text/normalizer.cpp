#include "harness/text/normalizer.h"

#include "engine/base/error.h"
#include "harness/text/pattern.h"
#include "harness/text/tokenizer_file.h"
#include "harness/text/unicode.h"

namespace cobatch {

Normalizer::Normalizer(const nlohmann::json& settings) {
  for_each_step(settings, "normalizers", [&](const std::string& type, const nlohmann::json& step) {
    if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      const NormalForm form{.composed = type.ends_with('C'), .compatibility = type.starts_with("NFK")};
      steps_.emplace_back([form](const std::string& text) { return to_normal_form(text, form); });
    } else if (type == "Prepend") {
      const std::string prefix = step.at("prepend");
      steps_.emplace_back([prefix](const std::string& text) { return text.empty() ? text : prefix + text; });
    } else if (type == "Replace") {
      const Pattern pattern = Pattern::from_json(step.at("pattern"));
      const std::string content = step.at("content");
      steps_.emplace_back([=](const std::string& text) { return pattern.replace(text, content); });
    } else {
      throw InputError("the normalizer {} is not supported", type);
    }
  });
}

std::string Normalizer::apply(std::string_view text) const {
  std::string normal(text);
  for (const auto& step : steps_) normal = step(normal);
  return normal;
}

}  // namespace cobatch
