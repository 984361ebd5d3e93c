#include "harness/text/decoder.h"

#include <fmt/format.h>

#include <charconv>

#include "harness/text/byte_alphabet.h"
#include "harness/text/metaspace.h"
#include "harness/text/pattern.h"
#include "harness/text/utf8.h"

namespace cobatch {
namespace {

using Pieces = Decoder::Pieces;

void fuse_pieces(Pieces& pieces) { pieces = {fmt::to_string(fmt::join(pieces, ""))}; }

void decode_byte_level(Pieces& pieces) {
  std::string bytes;
  for (const std::string& piece : pieces) bytes += from_byte_alphabet(piece).value_or(piece);
  pieces = {repair_utf8(bytes)};
}

// "<0x41>" is 'A'.
std::optional<char> fallback_byte(std::string_view piece) {
  if (piece.size() != 6 || !piece.starts_with("<0x") || !piece.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&piece[3], &piece[5], byte, 16).ptr != &piece[5]) return std::nullopt;
  return static_cast<char>(byte);
}

// As in the library, one broken byte makes U+FFFD of every byte in its run.
void decode_byte_fallback(Pieces& pieces) {
  Pieces decoded;
  std::string run;
  const auto end_run = [&] {
    if (utf8_prefix(run) < run.size()) {
      decoded.insert(decoded.end(), run.size(), std::string(kReplacementCharacter));
    } else if (!run.empty()) {
      decoded.push_back(run);
    }
    run.clear();
  };
  for (std::string& piece : pieces) {
    if (const std::optional<char> byte = fallback_byte(piece)) {
      run += *byte;
    } else {
      end_run();
      decoded.push_back(std::move(piece));
    }
  }
  end_run();
  pieces = std::move(decoded);
}

Decoder::Step replacing_decoder(const Pattern& pattern, const std::string& content) {
  return [=](Pieces& pieces) {
    for (std::string& piece : pieces) piece = pattern.replace(piece, content);
  };
}

Decoder::Step stripping_decoder(const std::string& content, size_t leading, size_t trailing) {
  if (content.empty()) throw InputError("the decoder Strip has no content");
  return [=](Pieces& pieces) {
    for (std::string& piece : pieces) {
      std::string_view kept = piece;
      for (size_t i = 0; i < leading && kept.starts_with(content); ++i) kept.remove_prefix(content.size());
      for (size_t i = 0; i < trailing && kept.ends_with(content); ++i) kept.remove_suffix(content.size());
      piece = std::string(kept);
    }
  };
}

// As in the library, the first token loses all of its marks, not only the one that was put before it.
Decoder::Step metaspace_decoder(const Metaspace& metaspace) {
  return [mark = Pattern::literal(metaspace.mark), prepends = metaspace.prepends](Pieces& pieces) {
    for (size_t i = 0; i < pieces.size(); ++i)
      pieces[i] = mark.replace(pieces[i], i == 0 && prepends ? "" : " ");
  };
}

Decoder::Step decoder_step(const std::string& type, const nlohmann::json& step) {
  if (type == "ByteLevel") return decode_byte_level;
  if (type == "ByteFallback") return decode_byte_fallback;
  if (type == "Fuse") return fuse_pieces;
  if (type == "Replace") return replacing_decoder(Pattern::from_json(step.at("pattern")), step.at("content"));
  if (type == "Strip") return stripping_decoder(step.at("content"), step.at("start"), step.at("stop"));
  if (type == "Metaspace") return metaspace_decoder(Metaspace(step));
  throw InputError("the decoder {} is not supported", type);
}

}  // namespace

Decoder::Decoder(const nlohmann::json& settings) : separator_(settings.is_null() ? " " : "") {
  for_each_step(settings, "decoders", [&](const std::string& type, const nlohmann::json& step) {
    steps_.push_back(decoder_step(type, step));
  });
}

std::string Decoder::apply(Pieces pieces) const {
  for (const Step& step : steps_) step(pieces);
  return fmt::to_string(fmt::join(pieces, separator_));
}

}  // namespace cobatch
