#include <fmt/format.h>

#include "engine/base/error.h"
#include "engine/model/hub.h"
#include "harness/cli/commands.h"
#include "harness/cli/common.h"
#include "harness/record/json.h"
#include "harness/text/prompt_file.h"
#include "harness/text/tokenizer.h"

namespace cobatch {
namespace {

struct TokenizeArguments {
  std::string model;
  std::string prompt;
  std::string prompts;
  std::string json;
};

std::vector<Token> encode_with_origin(const Tokenizer& tokenizer, const FilePrompt& prompt,
                                      const std::string& file) {
  try {
    return tokenizer.encode(prompt.text);
  } catch (const InputError& error) {
    throw InputError("{}: {}", file.empty() ? "--prompt" : fmt::format("{}:{}", file, prompt.line),
                     error.what());
  }
}

Exit tokenize_command(const TokenizeArguments& arguments) {
  if (arguments.prompt.empty() == arguments.prompts.empty())
    throw InputError("give either --prompt or --prompts");
  std::filesystem::path path = arguments.model;
  if (!std::filesystem::exists(path) && is_hub_name(arguments.model))
    path = find_in_hub_cache(arguments.model);
  if (std::filesystem::is_directory(path)) path /= "tokenizer.json";
  std::vector<std::string> inputs{path.string()};
  if (!arguments.prompts.empty()) inputs.push_back(arguments.prompts);
  check_distinct(inputs, {arguments.json});
  const Output json(arguments.json);
  const std::vector<FilePrompt> prompts = arguments.prompts.empty()
                                              ? std::vector<FilePrompt>{{"prompt", arguments.prompt, 1}}
                                              : read_prompts(arguments.prompts);
  const std::shared_ptr<const Tokenizer> tokenizer = read_tokenizer(path);

  std::string lines;
  Json document{{"format", kRecordFormat}, {"vocabulary", tokenizer->size()}, {"prompts", Json::array()}};
  for (const FilePrompt& prompt : prompts) {
    const std::vector<Token> tokens = encode_with_origin(*tokenizer, prompt, arguments.prompts);
    lines += fmt::format("{}\n", fmt::join(tokens, ","));
    if (json.wanted())
      document["prompts"].push_back(
          {{"name", prompt.name}, {"tokens", tokens}, {"decoded", tokenizer->decode(tokens)}});
  }
  print_result(lines);
  json.write(print_json(document));
  return Exit::kAsExpected;
}

}  // namespace

void add_tokenize(CommandLine& line) {
  Command command =
      line.add("tokenize", "Print the token ids of prompts, one line for each",
               "  cobatch tokenize --model ./checkpoint --prompt 'Once upon a time'\n"
               "  cobatch tokenize --model tokenizer.json --prompts prompts.jsonl --json out.json");
  TokenizeArguments& arguments = command.runs(tokenize_command);
  command
      .text("--model", "PATH", arguments.model, "A checkpoint folder, a tokenizer.json, or a cached org/name")
      .required();
  command.text("--prompt", "TEXT", arguments.prompt, "The prompt");
  command.text("--prompts", "FILE", arguments.prompts, "Prompts, one on each line of a text or .jsonl file");
  add_json_option(command, arguments.json);
}

}  // namespace cobatch
