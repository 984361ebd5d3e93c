#include <fmt/format.h>

#include <charconv>
#include <sstream>

#include "engine/base/error.h"
#include "harness/checks/explain.h"
#include "harness/cli/commands.h"
#include "harness/cli/common.h"
#include "harness/record/json.h"
#include "harness/targets/engine_target.h"

namespace cobatch {
namespace {

struct GenerateArguments {
  EngineArguments engine;
  std::string tokens;
  size_t max_tokens = 16;
  Sampling sampling;
  bool logits = false;
  std::string json;
};

// "1,2,3", or a list as Python prints it.
std::vector<Token> parse_tokens(std::string text) {
  std::ranges::replace_if(
      text, [](char letter) { return letter == ',' || letter == '[' || letter == ']'; }, ' ');
  std::vector<Token> tokens;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), tokens.emplace_back());
    if (error != std::errc() || end != word.data() + word.size()) {
      throw InputError("--tokens: '{}' is not a token id; write them as 1,2,3", word);
    }
  }
  return tokens;
}

class LogitKeeper final : public Recorder {
 public:
  LogitKeeper(const EngineTarget& target, std::span<const Member> members, bool keep)
      : Recorder(members, target.trace_points(), target.settings().routing),
        rows_(keep ? members[0].request.prompt.size() : 0) {}

  bool wants_prompt_logits() const override { return step().places[0].position < rows_.size(); }
  void on_prompt_logits(size_t row, std::span<const float> logits) override {
    rows_[step().places[row].position].assign(logits.begin(), logits.end());
  }

  const std::vector<std::vector<float>>& rows() const { return rows_; }

 private:
  std::vector<std::vector<float>> rows_;
};

Exit generate_command(const GenerateArguments& arguments) {
  const ModelSource source = open_model(arguments.engine);
  const std::vector<Member> members{
      {"prompt", {parse_tokens(arguments.tokens), arguments.max_tokens, arguments.sampling}, 0}};
  check_request(members[0].request, source.config);
  const Output json(arguments.json);
  const Machine machine = choose_machine(arguments.engine.machine);

  const EngineTarget target(load_model(source, machine), choose_settings(arguments.engine, source.config),
                            machine);
  LogitKeeper keeper(target, members, arguments.logits);
  const Run run = target.run(members, {}, keeper);
  const Trace& trace = run.traces.front();
  if (trace.non_finite) {
    throw RunError("the model gives NaN or infinity at {}",
                   describe(*trace.non_finite, members[0], target.points()));
  }

  const Digest hashes = digest(run.traces, target.points());
  print_result(fmt::format("generated    {}\nhash         {}\nanswer_hash  {}\n",
                           fmt::join(trace.answer, ","), hashes.everything.hex(), hashes.answer.hex()));
  Json document{{"format", kRecordFormat},
                {"numerics", kNumericsVersion},
                {"generated", trace.answer},
                {"hash", hashes.everything.hex()},
                {"answer_hash", hashes.answer.hex()}};
  if (arguments.logits && json.wanted()) document["logits"] = keeper.rows();
  if (!json.wanted()) {
    for (const std::vector<float>& row : keeper.rows())
      print_result(fmt::format("logits       {}\n", fmt::join(row, ",")));
  }
  json.write(print_json(document));
  return Exit::kAsExpected;
}

}  // namespace

void add_generate(CommandLine& line) {
  Command command =
      line.add("generate", "Run one request alone, and print its tokens and hash",
               "  cobatch generate --model tiny --tokens 17,4,99 --max-tokens 8\n"
               "  cobatch generate --model ./checkpoint --tokens 1,2,3 --logits --json out.json");
  GenerateArguments& arguments = command.runs(generate_command);
  add_engine_options(command, arguments.engine);
  command.text("--tokens", "IDS", arguments.tokens, "The prompt, as token ids between commas").required();
  command.count("--max-tokens", arguments.max_tokens, kMaxRequestTokens, "Tokens to generate (default 16)");
  command.number("--temperature", arguments.sampling.temperature, 0.0F, 1000.0F,
                 "Default 0, which is greedy");
  command.number<size_t>("--top-k", arguments.sampling.top_k, 0, SIZE_MAX,
                         "Sample among this many best tokens");
  command.number("--top-p", arguments.sampling.top_p, 1e-30F, 1.0F,
                 "Sample among the best tokens with this probability");
  command.number<uint64_t>("--seed", arguments.sampling.seed, 0, UINT64_MAX,
                           "Seed of the sampling (default 0)");
  command.flag("--logits", arguments.logits, "Also give the logits at each prompt token");
  add_json_option(command, arguments.json);
}

}  // namespace cobatch
