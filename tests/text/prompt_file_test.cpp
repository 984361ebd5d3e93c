#include "harness/text/prompt_file.h"

#include "tests/support/catch.h"
#include "tests/text/scratch_file.h"

namespace cobatch {
namespace {

// Each prompt as "line name=text;".
std::string prompts_in(std::string_view file_name, std::string_view content) {
  std::string listed;
  for (const FilePrompt& prompt : read_prompts(ScratchFile(file_name, content).path()))
    listed += fmt::format("{} {}={};", prompt.line, prompt.name, prompt.text);
  return listed;
}

TEST_CASE("a text file gives the same prompts however it was saved") {
  const std::string content = GENERATE(" é \n\"b\"\n", " é \n\"b\"", " é \r\n\"b\"\r\n", " é \r\"b\"\r",
                                       "\uFEFF é \n\uFEFF\"b\"\n", " é \n\"b\"\n\n \t\n");
  CHECK(prompts_in("p.txt", content) == "1 prompt-1= é ;2 prompt-2=\"b\";");
}

TEST_CASE("JSON Lines hold strings or objects") {
  CHECK(prompts_in("p.JSONL",
                   "\uFEFF\"a\\nb\"\r\n\r\n"
                   R"({"prompt": "c", "name": "mine", "source": 1})"
                   "\n"
                   R"({"text": "d"})") == "1 prompt-1=a\nb;3 mine=c;4 prompt-3=d;");
}

TEST_CASE("a bad prompt file is refused with its cause") {
  const auto refuses = [](std::string_view content, const std::string& cause) {
    CHECK_THROWS_WITH(prompts_in("p.jsonl", content), ContainsSubstring(cause));
  };
  refuses("\n \n", "holds no prompt");
  refuses({"\xFF\xFE\"\0", 4}, "UTF-16");
  refuses({"\"\0\"\0", 4}, "UTF-16");
  refuses("\"a\"\n\"caf\xE9\"", "p.jsonl:2: byte 5 is 0xE9, which is not UTF-8; if the file is Latin-1");
  refuses("\"a\"\nwords", "p.jsonl:2: not valid JSON");
  refuses("[1]", "expected a string");
  refuses(R"({"prompt": "a", "text": "b"})", "either");
  refuses(R"({"prompt": [1]})", "\"prompt\" must be a string");
  refuses("\"a\"\n{\"text\": \"b\", \"name\": \"prompt-1\"}", "line 1 already has the name 'prompt-1'");

  const ScratchFile large("large.txt", "");
  std::filesystem::resize_file(large.path(), (64 << 20) + 1);
  CHECK_THROWS_WITH(read_prompts(large.path()), ContainsSubstring("the limit is"));
}

}  // namespace
}  // namespace cobatch
