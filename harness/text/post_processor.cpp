#include "harness/text/post_processor.h"

#include "engine/base/error.h"
#include "harness/text/tokenizer_file.h"

namespace cobatch {

PostProcessor::PostProcessor(const nlohmann::json& settings, const nlohmann::json& truncation,
                             const nlohmann::json& padding)
    : max_length_(truncation.is_null() ? SIZE_MAX : truncation.at("max_length").get<size_t>()) {
  // A text is the longest of its own batch.
  if (!padding.is_null() &&
      (padding.at("strategy") != "BatchLongest" || setting_or(padding, "pad_to_multiple_of", 1) > 1)) {
    throw InputError("padding to a length is not supported; set 'padding' to null");
  }
  bool has_template = false;
  for_each_step(settings, "processors", [&](const std::string& type, const nlohmann::json& step) {
    if (type == "ByteLevel") return;  // it only moves offsets
    if (type == "TemplateProcessing") {
      read_template(step);
    } else if (type == "RobertaProcessing" || type == "BertProcessing") {
      before_ = {checked_id(step.at("cls").at(1))};
      after_ = {checked_id(step.at("sep").at(1))};
    } else {
      throw InputError("the post-processor {} is not supported", type);
    }
    if (std::exchange(has_template, true))
      throw InputError("a second post-processor that adds tokens is not supported");
  });
}

void PostProcessor::read_template(const nlohmann::json& step) {
  std::vector<std::string> texts;
  for (const nlohmann::json& item : step.at("single")) {
    if (item.contains("Sequence")) {
      texts.push_back(item.at("Sequence").at("id"));
      continue;
    }
    const std::string name = item.at("SpecialToken").at("id");
    for (const nlohmann::json& id : step.at("special_tokens").at(name).at("ids"))
      (texts.empty() ? before_ : after_).push_back(checked_id(id));
  }
  if (texts.size() != 1 || texts[0] != "A")
    throw InputError("a template that does not hold the text exactly once is not supported");
}

void PostProcessor::apply(std::vector<Token>& tokens) const {
  tokens.insert(tokens.begin(), before_.begin(), before_.end());
  tokens.insert(tokens.end(), after_.begin(), after_.end());
  if (tokens.size() > max_length_) {
    throw InputError(
        "the text has {} tokens, and the tokenizer asks for truncation to {}, which is not supported; "
        "set its 'truncation' to null",
        tokens.size(), max_length_);
  }
}

size_t PostProcessor::id_end() const {
  size_t end = 0;
  for (const auto* side : {&before_, &after_}) {
    for (const Token id : *side) end = std::max<size_t>(end, id + 1);
  }
  return end;
}

}  // namespace cobatch
