#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/rows.h"
#include "engine/model/source.h"

namespace cobatch {

// Gives the same ids and text as the `tokenizers` library. Many threads may use one at once.
class Tokenizer {
 public:
  virtual ~Tokenizer();

  // Recognises added tokens, and adds those of the post-processor, such as BOS. Text that is not UTF-8 is an
  // InputError.
  virtual std::vector<Token> encode(std::string_view text) const = 0;

  // Always UTF-8: broken bytes become U+FFFD. Special tokens are kept. Unknown ids give no text, since many
  // models pad their vocabulary.
  virtual std::string decode(std::span<const Token> tokens) const = 0;

  // The highest id, plus one.
  virtual size_t size() const = 0;
};

// A feature that is not supported gets an InputError that names it.
std::shared_ptr<const Tokenizer> read_tokenizer(const std::filesystem::path& tokenizer_json);

// Each byte is its own id.
std::shared_ptr<const Tokenizer> byte_tokenizer();

// A checkpoint's own, and bytes for seeded weights.
std::shared_ptr<const Tokenizer> tokenizer_of(const ModelSource& model);

}  // namespace cobatch
