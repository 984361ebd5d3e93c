#pragma once

#include "engine/base/error.h"
#include "harness/text/tokenizer_file.h"

namespace cobatch {

// What the Metaspace pre-tokenizer and decoder share: a mark that stands for a space, and where one is put
// before text that has none.
struct Metaspace {
  explicit Metaspace(const nlohmann::json& step) : mark(step.at("replacement")) {
    const auto scheme = setting_or<std::string>(step, "prepend_scheme", "always");
    if (scheme != "always" && scheme != "first" && scheme != "never")
      throw InputError("the prepend_scheme '{}' is not supported", scheme);
    prepends = scheme != "never";
    only_at_start = scheme == "first";
    if (prepends && !setting_or(step, "add_prefix_space", true))
      throw InputError("Metaspace has the prepend_scheme '{}', but add_prefix_space is false", scheme);
  }

  std::string mark;
  bool prepends = false;
  bool only_at_start = false;
};

}  // namespace cobatch
