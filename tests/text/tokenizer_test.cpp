#include "harness/text/tokenizer.h"

#include <future>
#include <nlohmann/json.hpp>

#include "engine/base/error.h"
#include "tests/support/catch.h"
#include "tests/text/scratch_file.h"

namespace cobatch {
namespace {

using nlohmann::json;
using Tokens = std::vector<Token>;

std::filesystem::path fixture(const std::string& name) {
  return std::filesystem::path(COBATCH_SOURCE_DIR) / "tests/fixtures/tokenizers" / name;
}

// The tokens a, b and ab, with `patch` merged into the file.
std::shared_ptr<const Tokenizer> patched(std::string_view patch) {
  json settings = json::parse(R"({"model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}})");
  settings.merge_patch(json::parse(patch));
  return read_tokenizer(ScratchFile("tokenizer.json", settings.dump()).path());
}

std::string repeated(std::string_view unit, size_t count) {
  std::string text;
  while (count-- > 0) text += unit;
  return text;
}

TEST_CASE("ids and text are those of the tokenizers library") {
  const std::string name =
      GENERATE("llama2", "mixtral", "gemma", "llama3", "o200k", "qwen", "olmoe", "deepseek", "digits",
               "random0", "random1", "random2", "random3", "random4", "random5", "random6", "random7");
  const auto tokenizer = read_tokenizer(fixture(name + ".json"));
  std::ifstream cases(fixture(name + ".jsonl"));
  std::string line;
  REQUIRE(std::getline(cases, line));
  CHECK(tokenizer->size() == json::parse(line).at("size").get<size_t>());
  while (std::getline(cases, line)) {
    CAPTURE(name, line);
    const json expected = json::parse(line);
    CHECK(tokenizer->encode(expected.at("text").get<std::string>()) == expected.at("ids").get<Tokens>());
    CHECK(tokenizer->decode(expected.at("noise").get<Tokens>()) == expected.at("decoded").get<std::string>());
  }
}

TEST_CASE("long runs come back whole") {
  const auto tokenizer = read_tokenizer(fixture(GENERATE("o200k.json", "deepseek.json", "qwen.json")));
  for (const char* unit : {" ", "\n", "7", "e", "A", " \n", "\u0301"}) {
    const std::string text = repeated(unit, 20'000);
    CHECK((tokenizer->decode(tokenizer->encode(text)) == text));
  }
}

TEST_CASE("threads can share a tokenizer") {
  const auto tokenizer = read_tokenizer(fixture("deepseek.json"));
  const std::string text = repeated("It's 2024, 答案 🩷\n", 500);
  std::vector<std::future<Tokens>> results(4);
  for (auto& result : results)
    result = std::async(std::launch::async, [&] { return tokenizer->encode(text); });
  for (auto& result : results) CHECK(result.get() == tokenizer->encode(text));
}

TEST_CASE("the byte tokenizer") {
  const auto bytes = byte_tokenizer();
  CHECK(bytes->size() == 256);
  CHECK(bytes->encode("aé") == Tokens{0x61, 0xC3, 0xA9});
  CHECK(bytes->decode(Tokens{0x61, 256, 0xC3, 0xA9}) == "aé");
  CHECK(bytes->decode(Tokens{0xF0, 0x9F, 0x91, 0x61, 0xE2, 0x82}) == "\uFFFDa\uFFFD");
  CHECK(bytes->decode(Tokens{0xED, 0xA0, 0x80, 0xC0, 0x80}) == repeated("\uFFFD", 5));
}

TEST_CASE("text must be UTF-8") {
  for (const auto& tokenizer : {byte_tokenizer(), patched("{}")}) {
    CHECK_THROWS_WITH(tokenizer->encode("ab\xE9"), ContainsSubstring("not UTF-8: byte 3 is 0xE9"));
    CHECK_THROWS_AS(tokenizer->encode("\xED\xA0\x80"), InputError);
  }
}

TEST_CASE("ids may have gaps") {
  const auto tokenizer = patched(R"({"model": {"vocab": {"c": 9}}})");
  CHECK(tokenizer->size() == 10);
  CHECK(tokenizer->decode(Tokens{2, 5, 9, UINT32_MAX}) == "ab c");
}

TEST_CASE("ignore_merges takes a word that no merge makes") {
  CHECK(patched(R"({"model": {"vocab": {"ba": 3}}})")->encode("ba") == Tokens{1, 0});
  CHECK(patched(R"({"model": {"vocab": {"ba": 3}, "ignore_merges": true}})")->encode("ba") == Tokens{3});
}

TEST_CASE("Strip takes no more than it is told to from each end") {
  const auto tokenizer = patched(R"({"decoder": {"type": "Sequence", "decoders": [
      {"type": "Fuse"}, {"type": "Strip", "content": "a", "start": 1, "stop": 2}]}})");
  CHECK(tokenizer->decode(Tokens{0, 2, 0, 0, 0}) == "aba");
  CHECK(tokenizer->decode(Tokens{}).empty());
}

TEST_CASE("Digits knows the numerals of every Unicode version") {
  const auto tokenizer = patched(R"({"model": {"unk_token": "a", "fuse_unk": true},
      "pre_tokenizer": {"type": "Digits", "individual_digits": true}})");
  CHECK(tokenizer->encode("??").size() == 1);
  CHECK(tokenizer->encode("?7?\U00011F50?\U00010D40?\U00011DE0?").size() == 9);
}

TEST_CASE("truncation and padding pass only while they change nothing") {
  const auto tokenizer =
      patched(R"({"truncation": {"max_length": 2}, "padding": {"strategy": "BatchLongest"}})");
  CHECK(tokenizer->encode("aba") == Tokens{2, 0});
  CHECK_THROWS_WITH(tokenizer->encode("abaa"), ContainsSubstring("truncation to 2"));
}

TEST_CASE("what is unsupported or malformed is refused by name") {
  const auto refuses = [](std::string_view patch, const std::string& cause) {
    CHECK_THROWS_WITH(patched(patch), ContainsSubstring("tokenizer.json: ") && ContainsSubstring(cause));
  };
  refuses(R"({"model": {"type": "Unigram", "vocab": [["a", -1.5]], "merges": null}})", "Unigram");
  refuses(R"({"model": {"merges": null}})", "WordPiece");
  refuses(R"({"model": {"dropout": 0.1}})", "dropout");
  refuses(R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix");
  refuses(R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "Precompiled"}]}})", "Precompiled");
  refuses(R"({"pre_tokenizer": {"type": "Whitespace"}})", "Whitespace");
  refuses(R"({"post_processor": {"type": "Novel"}})", "Novel");
  refuses(R"({"decoder": {"type": "CTC"}})", "CTC");
  refuses(R"({"padding": {"strategy": {"Fixed": 8}}})", "padding");
  refuses(R"({"normalizer": {"type": "NFC"},
              "pre_tokenizer": {"type": "Metaspace", "replacement": "_", "prepend_scheme": "first"}})",
          "'first'");
  refuses(R"({"model": null})", "'model' not found");
  refuses(R"({"model": {"merges": ["a b", "b a"]}})", "merge 2 needs the token 'ba'");
  refuses(R"({"model": {"merges": ["ab"]}})", "merge 1 is not a pair");
  refuses(R"({"model": {"merges": [["a", "b", "a"]]}})", "merge 1 is not a pair");
  refuses(R"({"model": {"vocab": {"c": -1}}})", "'c' has no valid id");
  refuses(R"({"model": {"vocab": {"c": 1}}})", "both have the id 1");
  refuses(R"({"model": {"vocab": {"c": 4000000000}}})", "the limit is");
  refuses(R"({"decoder": {"type": 3}})", "not a valid tokenizer.json");
  CHECK_THROWS_AS(read_tokenizer(ScratchFile("cut.json", R"({"model": {"vocab": {"a)").path()), InputError);
}

TEST_CASE("a regular expression that PCRE2 could misread is refused") {
  const std::string expression = GENERATE(R"(\w+)", R"(\b)", R"(\h)", R"(\p{Han})", R"([\S])", "[a[b]]",
                                          "[a&&b]", "(?m:.)", "(?i:ss)", "a{1,2}+", "a{,2}", "(a");
  const json step{{"type", "Replace"}, {"pattern", {{"Regex", expression}}}, {"content", ""}};
  CHECK_THROWS_WITH(patched(json{{"normalizer", step}}.dump()),
                    ContainsSubstring("regular expression '" + expression + "'"));
}

}  // namespace
}  // namespace cobatch
