#include <sys/resource.h>

#include <algorithm>
#include <chrono>

#include "engine/base/error.h"
#include "engine/base/files.h"
#include "engine/model/footprint.h"
#include "harness/cli/commands.h"
#include "harness/cli/common.h"
#include "harness/cli/progress.h"
#include "harness/record/json.h"
#include "harness/scenario/keys.h"
#include "harness/scenario/prompts.h"
#include "harness/targets/engine_target.h"

namespace cobatch {
namespace {

struct BenchArguments {
  EngineArguments engine;
  size_t prompt = 128;
  size_t batch = 1;
  size_t max_tokens = 32;
  size_t step_tokens = 512;
  size_t repeats = 3;
  bool trace = false;
  std::string ids;
  Sampling sampling;
  std::string json;
};

using Clock = std::chrono::steady_clock;

// For each request, its prompt and then what is fed back.
using Feed = std::vector<std::vector<Token>>;

// `ids` are taken in the order in which a server meets them: prompt after prompt, then step after step.
Feed take_feed(std::span<const Token>& ids, const BenchArguments& arguments) {
  Feed feed(arguments.batch);
  auto next = ids.begin();
  for (std::vector<Token>& own : feed) {
    while (own.size() < arguments.prompt) own.push_back(*next++);
  }
  for (size_t step = 0; step < arguments.max_tokens; ++step) {
    for (std::vector<Token>& own : feed) own.push_back(*next++);
  }
  ids = {next, ids.end()};
  return feed;
}

std::vector<Token> choose_ids(const std::string& path, size_t count, size_t vocab) {
  if (path.empty()) return random_tokens(Random(0), count, vocab);
  std::vector<Token> ids = parse_tokens(read_file(path, size_t{1} << 28), path);
  if (ids.size() < count) throw InputError("{}: {} ids are needed, and it has {}", path, count, ids.size());
  if (std::ranges::max(ids) >= vocab) throw InputError("{}: the vocabulary ends at {}", path, vocab - 1);
  return ids;
}

// Samples as usual, then feeds a given id back: greedy decoding on seeded weights can loop, and so reuse
// experts.
class Feeder final : public Sampler {
 public:
  explicit Feeder(const Feed& feed) : feed_(feed) {}

  Sample sample(std::span<const float> logits, const Sequence& sequence) override {
    Sample chosen = Sampler::sample(logits, sequence);
    const std::vector<Token>& own = feed_[sequence.request->sampling.seed.value_or(0)];
    if (sequence.tokens.size() < own.size()) chosen.token = own[sequence.tokens.size()];
    return chosen;
  }

 private:
  const Feed& feed_;
};

// Finishes every prompt before the first decode, so that the two can be timed apart.
class Phases final : public Scheduler {
 public:
  Phases(size_t step_tokens, std::optional<Clock::time_point>& decode_start)
      : step_tokens_(step_tokens), decode_start_(decode_start) {}

  std::vector<Chunk> plan(std::span<const Sequence> sequences, size_t) override {
    std::vector<Chunk> chunks;
    size_t budget = step_tokens_;
    for (size_t index = 0; index < sequences.size() && budget > 0; ++index) {
      if (sequences[index].computed >= sequences[index].request->prompt.size()) continue;
      budget -= chunks.emplace_back(Chunk{index, std::min(budget, sequences[index].pending())}).rows;
    }
    if (!chunks.empty()) return chunks;
    if (!decode_start_) decode_start_ = Clock::now();
    for (size_t index = 0; index < sequences.size(); ++index) chunks.push_back({index, 1});
    return chunks;
  }

 private:
  size_t step_tokens_;
  std::optional<Clock::time_point>& decode_start_;
};

struct Rates {
  double prefill;
  double decode;
};

Rates time_once(const std::shared_ptr<const Model>& model, const Machine& machine, const Feed& feed,
                const BenchArguments& arguments) {
  std::vector<Member> members(feed.size());
  for (size_t index = 0; index < members.size(); ++index) {
    const std::span prompt = std::span(feed[index]).first(arguments.prompt);
    // The prompt yields one token, and each timed step another.
    members[index].request = {{prompt.begin(), prompt.end()}, arguments.max_tokens + 1, arguments.sampling};
    members[index].request.sampling.seed = index;
    if (arguments.trace) members[index].probe = index;
  }
  std::optional<Clock::time_point> decode_start;
  const auto replace = [&](EngineParts& parts) {
    parts.scheduler = std::make_unique<Phases>(arguments.step_tokens, decode_start);
    parts.sampler = std::make_unique<Feeder>(feed);
  };
  const EngineTarget target(model, choose_settings(arguments.engine, model->config), machine,
                            {nullptr, replace});
  const Clock::time_point start = Clock::now();
  target.run(members, {});
  const Clock::time_point end = Clock::now();
  const auto rate = [&](size_t tokens, std::chrono::duration<double> time) {
    return static_cast<double>(members.size() * tokens) / time.count();
  };
  return {rate(arguments.prompt, decode_start.value() - start),
          rate(arguments.max_tokens, end - decode_start.value())};
}

double median(std::vector<Rates> runs, double Rates::* rate) {
  std::ranges::sort(runs, {}, rate);
  return (runs[runs.size() / 2].*rate + runs[(runs.size() - 1) / 2].*rate) / 2;
}

size_t peak_memory_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * size_t{1024};
}

Exit bench_command(const BenchArguments& arguments) {
  const ModelSource source = open_model(arguments.engine);
  const size_t tokens = arguments.batch * (arguments.prompt + arguments.max_tokens);
  if (tokens > kMaxBatchTokens)
    throw InputError("the batch would hold {} tokens; the limit is {}", tokens, kMaxBatchTokens);
  check_request({std::vector<Token>(arguments.prompt), arguments.max_tokens + 1}, source.config);
  const size_t feeds = arguments.ids.empty() ? 1 : arguments.repeats;
  const std::vector<Token> ids = choose_ids(arguments.ids, feeds * tokens, source.config.vocab);
  check_distinct({arguments.ids}, {arguments.json});
  const Output json(arguments.json);
  const Machine machine = choose_machine(arguments.engine.machine);

  Progress progress;
  progress.show("loading " + source.name, 0, 0);
  const std::shared_ptr<const Model> model = load_model(source, machine);
  std::vector<Rates> runs;
  for (std::span<const Token> left; runs.size() < arguments.repeats;) {
    if (left.empty()) left = ids;
    progress.show("timing", runs.size(), arguments.repeats);
    runs.push_back(time_once(model, machine, take_feed(left, arguments), arguments));
  }
  progress.clear();

  const Rates rates{median(runs, &Rates::prefill), median(runs, &Rates::decode)};
  const double weight_bytes = measure(source.config, source.weights.get()).total.bytes;
  const size_t cache_bytes = tokens * cache_bytes_per_token(source.config);
  const size_t peak_bytes = peak_memory_bytes();
  print_result(fmt::format(
      "prefill  {:9.1f} tokens/s  ({} x {} tokens)\ndecode   {:9.1f} tokens/s  ({} x {} steps)\n"
      "memory   {:9.3f} GB at most ({:.3f} weights, {:.3f} cache)\nmedian of {} on {}, threads: {}\n",
      rates.prefill, arguments.batch, arguments.prompt, rates.decode, arguments.batch, arguments.max_tokens,
      static_cast<double>(peak_bytes) / 1e9, weight_bytes / 1e9, static_cast<double>(cache_bytes) / 1e9,
      runs.size(),
      machine.placement.backend == Backend::kCpu ? std::string(name_of(machine.isa))
                                                 : device_name(machine.placement.backend),
      machine.threads));
  json.write(print_json({{"format", kRecordFormat},
                         {"model", source.name},
                         {"isa", name_of(machine.isa)},
                         {"device", device_name(machine.placement.backend)},
                         {"threads", machine.threads},
                         {"prompt", arguments.prompt},
                         {"batch", arguments.batch},
                         {"max_tokens", arguments.max_tokens},
                         {"prefill_tokens_per_s", rates.prefill},
                         {"decode_tokens_per_s", rates.decode},
                         {"weight_bytes", weight_bytes},
                         {"cache_bytes", cache_bytes},
                         {"peak_memory_bytes", peak_bytes}}));
  return Exit::kAsExpected;
}

}  // namespace

void add_bench(CommandLine& line) {
  Command command = line.add("bench", "Time prefill and decode on random token ids",
                             "  cobatch bench --model bench/qwen3-small.json --prompt 512\n"
                             "  cobatch bench --model ./checkpoint --prompt 128 --batch 32 --max-tokens 16");
  BenchArguments& arguments = command.runs(bench_command);
  add_engine_options(command, arguments.engine);
  command.count("--prompt", arguments.prompt, kMaxRequestTokens, "Tokens in each prompt (default 128)");
  command.count("--batch", arguments.batch, kMaxBatchSize, "Requests (default 1)");
  command.count("--max-tokens", arguments.max_tokens, kMaxRequestTokens, "Decode steps (default 32)");
  command.count("--step-tokens", arguments.step_tokens, kMaxRequestTokens,
                "Prompt tokens in one step (default 512)");
  command.count("--repeats", arguments.repeats, 1000, "Runs to take the median of (default 3)");
  command.flag("--trace", arguments.trace, "Hash every op of every request, as run does for a probe");
  command.text("--ids", "FILE", arguments.ids,
               "Token ids to feed: for each run, prompt after prompt, then step after step");
  add_sampling_options(command, arguments.sampling);
  add_json_option(command, arguments.json);
}

}  // namespace cobatch
