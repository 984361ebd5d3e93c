#include "harness/text/pre_tokenizer.h"

#include "engine/base/names.h"
#include "harness/text/byte_alphabet.h"
#include "harness/text/metaspace.h"
#include "harness/text/pattern.h"

namespace cobatch {
namespace {

constexpr size_t kMaxPreTokenizerSteps = 64;  // each is a level of recursion

// For Digits alone, the library also knows the numerals of Unicode 17.
constexpr std::string_view kNumeral = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";

// What becomes of the matches of a pattern.
enum class Behavior : uint8_t { kRemoved, kIsolated, kMergedWithPrevious, kMergedWithNext, kContiguous };
constexpr auto enum_names(Behavior) {
  return spellings("Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous");
}

bool stay_together(Behavior behavior, bool left_matches, bool right_matches) {
  switch (behavior) {
    case Behavior::kMergedWithPrevious:
      return !left_matches && right_matches;
    case Behavior::kMergedWithNext:
      return left_matches && !right_matches;
    case Behavior::kContiguous:
      return left_matches == right_matches;
    default:
      return false;
  }
}

PreTokenizer::Step splitter(const Pattern& pattern, Behavior behavior, bool invert = false) {
  return [=](std::string_view text, bool, PreTokenizer::Emit emit) {
    std::string_view word = text.substr(0, 0);
    bool left_matches = false;
    pattern.scan(text, [&](std::string_view piece, bool is_match) {
      const bool matches = is_match != invert;
      if (stay_together(behavior, left_matches, matches)) {
        word = {word.data(), word.size() + piece.size()};
      } else {
        emit(word);
        word = matches && behavior == Behavior::kRemoved ? std::string_view() : piece;
      }
      left_matches = matches;
    });
    emit(word);
  };
}

}  // namespace

PreTokenizer::PreTokenizer(const nlohmann::json& settings, bool after_normalizer) {
  for_each_step(settings, "pretokenizers", [&](const std::string& type, const nlohmann::json& step) {
    if (type == "Split") {
      const auto behavior = parse_enum<Behavior>("behavior", step.at("behavior").get<std::string>());
      steps_.push_back(splitter(Pattern::from_json(step.at("pattern")), behavior, step.at("invert")));
    } else if (type == "Digits") {
      const bool each = step.at("individual_digits");
      steps_.push_back(
          splitter(Pattern::regex(kNumeral), each ? Behavior::kIsolated : Behavior::kContiguous));
    } else if (type == "ByteLevel") {
      add_byte_level(step);
    } else if (type == "Metaspace") {
      add_metaspace(step, after_normalizer);
    } else {
      throw InputError("the pre-tokenizer {} is not supported", type);
    }
  });
  if (steps_.size() > kMaxPreTokenizerSteps)
    throw InputError("the pre-tokenizer has {} steps; the limit is {}", steps_.size(), kMaxPreTokenizerSteps);
}

void PreTokenizer::add_byte_level(const nlohmann::json& step) {
  constexpr std::string_view kGpt2Words =
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  if (step.at("add_prefix_space").get<bool>()) {
    steps_.emplace_back([](std::string_view text, bool, Emit emit) {
      emit((text.starts_with(' ') ? "" : " ") + std::string(text));
    });
  }
  if (setting_or(step, "use_regex", true))
    steps_.push_back(splitter(Pattern::regex(kGpt2Words), Behavior::kIsolated));
  steps_.emplace_back([](std::string_view text, bool, Emit emit) { emit(to_byte_alphabet(text)); });
}

void PreTokenizer::add_metaspace(const nlohmann::json& step, bool after_normalizer) {
  const Metaspace metaspace(step);
  // The library then decides by offsets into the original text, which are not tracked here.
  if (metaspace.only_at_start && (after_normalizer || !steps_.empty()))
    throw InputError("the prepend_scheme 'first' is not supported after a normalizer or a pre-tokenizer");
  steps_.emplace_back(
      [metaspace, space = Pattern::literal(" ")](std::string_view text, bool starts_text, Emit emit) {
        std::string marked = space.replace(text, metaspace.mark);
        if (metaspace.prepends && (starts_text || !metaspace.only_at_start) &&
            !marked.starts_with(metaspace.mark))
          marked.insert(0, metaspace.mark);
        emit(marked);
      });
  if (setting_or(step, "split", true))
    steps_.push_back(splitter(Pattern::literal(metaspace.mark), Behavior::kMergedWithNext));
}

void PreTokenizer::run(size_t step, std::string_view text, bool starts_text, Emit emit) const {
  if (text.empty()) return;
  if (step == steps_.size()) {
    emit(text);
  } else {
    steps_[step](text, starts_text, [&](std::string_view piece) { run(step + 1, piece, false, emit); });
  }
}

}  // namespace cobatch
