#include <fmt/format.h>

#include "engine/base/error.h"
#include "harness/checks/explain.h"
#include "harness/cli/commands.h"
#include "harness/cli/common.h"
#include "harness/record/fields.h"
#include "harness/report/console.h"
#include "harness/targets/engine_target.h"
#include "harness/targets/rank_figures.h"

namespace cobatch {
namespace {

struct GenerateArguments {
  EngineArguments engine;
  std::string tokens;
  std::string prompt;
  bool ignore_eos = false;
  size_t max_tokens = 16;
  Sampling sampling;
  bool logits = false;
  bool experts = false;
  std::string json;
};

// Keeps the logits of the prompt and the experts of every token, if asked to.
class Keeper final : public Recorder {
 public:
  Keeper(const EngineTarget& target, std::span<const Member> members, const GenerateArguments& arguments)
      : Recorder(members, target.trace_points(), target.settings().routing),
        rows_(arguments.logits ? members[0].request.prompt.size() : 0),
        keeps_experts_(arguments.experts) {}

  bool wants_prompt_logits() const override { return step().places[0].position < rows_.size(); }
  void on_prompt_logits(size_t row, std::span<const float> logits) override {
    rows_[step().places[row].position].assign(logits.begin(), logits.end());
  }

  void on_routing(const RoutingInput& input, const Routing& routing) override {
    Recorder::on_routing(input, routing);
    for (size_t token = 0; token < routing.tokens() && keeps_experts_; ++token) {
      std::vector<uint32_t>& chosen = experts_.emplace_back();
      for (const Bid& bid : routing.bids_of(token)) chosen.push_back(bid.expert);
    }
  }

  const std::vector<std::vector<float>>& rows() const { return rows_; }
  const std::vector<std::vector<uint32_t>>& experts() const { return experts_; }

 private:
  std::vector<std::vector<float>> rows_;
  bool keeps_experts_;
  std::vector<std::vector<uint32_t>> experts_;  // by step, layer and token
};

Exit generate_command(const GenerateArguments& arguments) {
  if (arguments.tokens.empty() == arguments.prompt.empty())
    throw InputError("give either --prompt or --tokens");
  const ModelSource source = open_model(arguments.engine);
  const auto tokenizer = arguments.prompt.empty() ? nullptr : tokenizer_of(source);
  const Request request{
      .prompt = tokenizer ? tokenizer->encode(arguments.prompt) : parse_tokens(arguments.tokens, "--tokens"),
      .max_tokens = arguments.max_tokens,
      .sampling = arguments.sampling,
      .stops_at_end = !arguments.ignore_eos};
  const std::vector<Member> members{{"prompt", request, 0}};
  check_request(members[0].request, source.config);
  const Output json(arguments.json);
  const Machine machine = choose_machine(arguments.engine.machine);

  const EngineTarget target(load_model(source, machine), choose_settings(arguments.engine, source.config),
                            machine);
  Keeper keeper(target, members, arguments);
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
  if (tokenizer) {
    document["tokens"] = request.prompt;
    document["text"] = tokenizer->decode(trace.answer);
    print_result(fmt::format("text         {}\n", printable(compact_json(document["text"]))));
  }
  if (run.traffic.load.size() > 1) {
    document["ranks"] = encode(rank_figures(run.traffic));
    print_result(fmt::format("ranks        {} bytes moved; slots by rank: {}\n", run.traffic.bytes,
                             fmt::join(run.traffic.load, ",")));
  }
  if (arguments.experts) document["experts"] = keeper.experts();
  if (arguments.logits && json.wanted()) document["logits"] = keeper.rows();
  if (!json.wanted()) {
    for (const std::vector<float>& row : keeper.rows())
      print_result(fmt::format("logits       {}\n", fmt::join(row, ",")));
    for (const std::vector<uint32_t>& chosen : keeper.experts())
      print_result(fmt::format("experts      {}\n", fmt::join(chosen, ",")));
  }
  json.write(print_json(document));
  return Exit::kAsExpected;
}

}  // namespace

void add_generate(CommandLine& line) {
  Command command =
      line.add("generate", "Run one request alone, and print its tokens and hash",
               "  cobatch generate --model tiny --tokens 17,4,99 --max-tokens 8\n"
               "  cobatch generate --model org/name --prompt 'The capital of France is'\n"
               "  cobatch generate --model ./checkpoint --tokens 1,2,3 --logits --json out.json");
  GenerateArguments& arguments = command.runs(generate_command);
  add_engine_options(command, arguments.engine);
  command.text("--tokens", "IDS", arguments.tokens, "The prompt, as token ids between commas");
  command.text("--prompt", "TEXT", arguments.prompt, "The prompt, as text");
  command.count("--max-tokens", arguments.max_tokens, kMaxRequestTokens,
                "The most tokens to generate (default 16)");
  command.flag("--ignore-eos", arguments.ignore_eos, "Go on past a checkpoint's end token");
  add_sampling_options(command, arguments.sampling);
  command.number<uint64_t>("--seed", arguments.sampling.seed, 0, UINT64_MAX,
                           "Seed of the sampling (default 0)");
  command.flag("--logits", arguments.logits, "Also give the logits at each prompt token");
  command.flag("--experts", arguments.experts, "Also give each token's experts, by step and layer");
  add_json_option(command, arguments.json);
}

}  // namespace cobatch
