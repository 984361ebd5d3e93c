#include "harness/text/tokenizer.h"

#include "engine/base/error.h"
#include "engine/base/files.h"
#include "harness/text/added_tokens.h"
#include "harness/text/bpe.h"
#include "harness/text/decoder.h"
#include "harness/text/normalizer.h"
#include "harness/text/post_processor.h"
#include "harness/text/pre_tokenizer.h"
#include "harness/text/tokenizer_file.h"
#include "harness/text/utf8.h"

namespace cobatch {
namespace {

void require_utf8(std::string_view text) {
  const size_t valid = utf8_prefix(text);
  if (valid < text.size()) {
    throw InputError("the text is not UTF-8: byte {} is 0x{:02X}", valid + 1,
                     static_cast<uint8_t>(text[valid]));
  }
}

class ByteTokenizer final : public Tokenizer {
 public:
  std::vector<Token> encode(std::string_view text) const override {
    require_utf8(text);
    std::vector<Token> tokens;
    for (const char byte : text) tokens.push_back(static_cast<uint8_t>(byte));
    return tokens;
  }

  std::string decode(std::span<const Token> tokens) const override {
    std::string bytes;
    for (const Token token : tokens) {
      if (token < size()) bytes += static_cast<char>(token);
    }
    return repair_utf8(bytes);
  }

  size_t size() const override { return 256; }
};

class FileTokenizer final : public Tokenizer {
 public:
  explicit FileTokenizer(TokenizerFile file)
      : model_(file.settings.at("model"), std::move(file.vocabulary), file.merges),
        normalizer_(file.settings["normalizer"]),
        added_(file.settings["added_tokens"], model_.vocabulary(), normalizer_),
        pre_tokenizer_(file.settings["pre_tokenizer"], !normalizer_.empty()),
        post_processor_(file.settings["post_processor"], file.settings["truncation"],
                        file.settings["padding"]),
        decoder_(file.settings["decoder"]) {}

  std::vector<Token> encode(std::string_view text) const override {
    require_utf8(text);
    std::vector<Token> tokens;
    Bpe::Scratch scratch;
    added_.in_raw_text().split(text, tokens, [&](std::string_view raw) {
      const std::string normal = normalizer_.apply(raw);
      added_.in_normal_text().split(normal, tokens, [&](std::string_view plain) {
        const bool starts_text = raw.data() == text.data() && plain.data() == normal.data();
        pre_tokenizer_.split(plain, starts_text,
                             [&](std::string_view word) { model_.encode(word, scratch, tokens); });
      });
    });
    post_processor_.apply(tokens);
    return tokens;
  }

  std::string decode(std::span<const Token> tokens) const override {
    std::vector<std::string> pieces;
    for (const Token token : tokens) {
      const std::string* added = added_.spelling(token);
      const std::string* piece = added != nullptr ? added : model_.vocabulary().spelling(token);
      if (piece != nullptr) pieces.push_back(*piece);
    }
    return decoder_.apply(std::move(pieces));
  }

  size_t size() const override {
    return std::max({model_.vocabulary().id_end(), added_.id_end(), post_processor_.id_end()});
  }

 private:
  Bpe model_;
  Normalizer normalizer_;
  AddedTokens added_;
  PreTokenizer pre_tokenizer_;
  PostProcessor post_processor_;
  Decoder decoder_;
};

}  // namespace

Tokenizer::~Tokenizer() = default;

std::shared_ptr<const Tokenizer> read_tokenizer(const std::filesystem::path& tokenizer_json) {
  const std::string text = read_file(tokenizer_json, kMaxTokenizerBytes);
  try {
    return std::make_shared<FileTokenizer>(parse_tokenizer_file(text));
  } catch (const InputError& error) {
    throw InputError("{}: {}", tokenizer_json.string(), error.what());
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();  // starts with the library's own "[code] "
    throw InputError("{}: not a valid tokenizer.json: {:.300}", tokenizer_json.string(),
                     repair_utf8(message.substr(message.find("] ") + 2)));
  }
}

std::shared_ptr<const Tokenizer> byte_tokenizer() { return std::make_shared<ByteTokenizer>(); }

std::shared_ptr<const Tokenizer> tokenizer_of(const ModelSource& model) {
  if (model.seeded()) return byte_tokenizer();
  const std::filesystem::path file = model.path / "tokenizer.json";
  if (!std::filesystem::exists(file))
    throw InputError("text needs a tokenizer.json, and '{}' has none; give the prompt as tokens", model.name);
  return read_tokenizer(file);
}

}  // namespace cobatch
