#include "harness/scenario/keys.h"

#include "engine/model/presets.h"
#include "engine/routing/policy.h"
#include "harness/scenario/scenario.h"

namespace cobatch {
namespace {

constexpr double kMaxSeed = 0x1p63;
constexpr double kMaxCount = 1e9;

Type count(double least = 1) { return Type::integer(least, kMaxCount); }
Type seed() { return Type::integer(0, kMaxSeed); }
Type length() { return Type::integer(1, kMaxRequestTokens); }

Type step() { return Type::integer(0, kMaxRequestTokens); }
Type step_or_never() { return Type::either(length(), Type::choice(spellings("never"))); }
Type page_size() { return Type::integer(1, 4096); }
Type draft() { return Type::integer(0, 1024); }
Type pad_to() {
  return Type::either(Type::integer(1, 65'536), Type::choice(spellings("power-of-two", "longest")));
}

Type ranks() { return Type::integer(1, kMaxRanks); }
Type copies() { return Type::integer(0, kMaxRanks); }

// The keys of a RankChoice, after those of a table.
Type with_rank_keys(Type table) {
  table.keys.insert(
      table.keys.end(),
      {{"ranks", ranks(), "Ranks that the experts are spread over. Default: those of mpirun, or 1."},
       {"placement", Type::choice<ExpertPlacement>(), "Which rank has which expert. Default \"contiguous\"."},
       {"copies", copies(), "Redundant copies of each layer's busiest experts. Default 0."},
       {"rebalance_every", length(), "Steps after which the copies are chosen anew. Default 4."},
       {"tensor_ranks", ranks(), "Ranks that each product is split over. Default 1."}});
  return table;
}

Type model_type() {
  return Type::table({
      {"preset", Type::choice(preset_names()), "A built-in model with seeded weights."},
      {"path", Type::text(),
       "A checkpoint folder, or a bare config.json for seeded weights, relative to this file. Or "
       "\"org/name\" "
       "in the Hugging Face cache."},
      {"seed", seed(), "Of seeded weights, and of an upcycled model's routers. Default 1."},
      {"config", Type::free_table(), "Keys of config.json to override, such as { num_experts = 64 }."},
      {"layers", count(), "Take only the first so many layers."},
      {"full_size", Type::flag(), "Give a preset the widths of its published model."},
      {"upcycle",
       Type::table({{"experts", count(), "That share each feed-forward block. Default 8."},
                    {"top_k", count(), "Experts per token. Default 2."}}),
       "Turn a dense model into a Mixture of Experts."},
  });
}

Type request_type() {
  return Type::table({
      {"name", Type::text(), "For reports and for [[batch]]."},
      {"tokens", Type::list(count(0), kMaxRequestTokens), "The prompt, as token ids."},
      {"length", length(), "A prompt of this many seeded random tokens. Default 24."},
      {"prompt", Type::text(),
       "The prompt, as text. A checkpoint uses its tokenizer.json, seeded weights take each byte as a token, "
       "and a server or a command makes its own."},
      {"prompts", Type::text(),
       "A text or .jsonl file. This table then stands for one request for each line."},
      {"max_tokens", length(), "The most tokens to generate. Default 16."},
      {"ignore_eos", Type::flag(), "Go on past a checkpoint's end token."},
      {"temperature", Type::number(0, 1000), "Default 0, which is greedy."},
      {"top_k", count(0), "Sample among this many best tokens. Default 0, for all."},
      {"top_p", Type::positive(1),
       "Sample among the best tokens that hold this much probability. Default 1."},
      {"seed", seed(), "Of the sampling. Default 0."},
  });
}

Type vary_type() {
  std::vector<std::string_view> isas;
  for (const std::string_view name : enum_names(Isa{})) isas.push_back(name);
  isas.emplace_back("all");
  const Type row = Type::integer(0, kMaxBatchSize - 1);
  return Type::table({
      {"batch_size", Type::list(Type::integer(1, kMaxBatchSize)),
       "Requests, counting the probe. Default [2, 8, 32]."},
      {"position", Type::list(Type::either(Type::choice<Position>(), row)),
       "The probe's place; a number counts the requests ahead of it. Default [\"first\", \"last\"]."},
      {"neighbours", Type::list(Type::choice<Neighbours>()),
       "Random prompts, copies of the probe, prompts that want its experts, other sampling settings, its "
       "prompt with another end, tokens with large activations, or its first token over and over. Default: "
       "the first three."},
      {"neighbour_length", Type::list(Type::either(length(), Type::choice(spellings("same", "mixed")))),
       "Tokens in a neighbour's prompt; \"mixed\" draws each up to twice the probe's. Default \"same\", and "
       "both if an engine is a server or a command."},
      {"arrival", Type::list(Type::integer(-1.0 * kMaxRequestTokens, kMaxRequestTokens)),
       "Steps by which the probe comes after its neighbours; negative for before. Default 0."},
      {"draws", Type::integer(1, kMaxCases),
       "Runs of each combination, each with other neighbours. Default 1."},
      {"cancel", Type::list(step_or_never()),
       "Steps after the probe's arrival at which every second neighbour is cancelled."},
      {"step_tokens", Type::list(length()), "The most tokens in one step, so that prompts are cut."},
      {"prefix_cache", Type::list(Type::either(length(), Type::choice(spellings("off", "on", "warm")))),
       "\"warm\" first runs the probe's prompt, and a number that many of its tokens. With \"on\", only "
       "neighbours fill the cache."},
      {"preempt", Type::list(step_or_never()),
       "Steps after its arrival at which the probe loses its cache and recomputes."},
      {"draft", Type::list(draft()),
       "Drafted tokens that each of the probe's decodes verifies; some are wrong."},
      {"teacher_forced", Type::list(Type::flag()),
       "Whether the probe's answer goes in with its prompt, as in training."},
      {"page_size", Type::list(page_size()), "Tokens in a page of the cache. The baseline has 16."},
      {"cache", Type::list(Type::choice<CacheState>()),
       "Pages in order, scattered, or filled with NaN while they are free."},
      {"pad_to", Type::list(pad_to()), "Padding of each step, as for an engine."},
      {"threads", Type::list(Type::integer(1, kMaxThreads)), "Threads that divide each op."},
      {"isa", Type::list(Type::choice(isas)), "Instruction sets; \"all\" is those of the machine at hand."},
      {"backend", Type::list(Type::choice<Backend>()), "Backends. Without a GPU, CUDA's cases are skipped."},
      {"ranks", Type::list(ranks()), "Ranks that the experts are spread over. They need no MPI."},
      {"placement", Type::list(Type::choice<ExpertPlacement>()), "Which rank has which expert."},
      {"copies", Type::list(copies()), "Redundant copies of each layer's busiest experts."},
      {"tensor_ranks", Type::list(ranks()), "Ranks that each product is split over."},
  });
}

Type batch_type() {
  const Type member = Type::table({
      {"name", Type::text(), "Of a [[probe]] or a [[request]]."},
      {"arrival", step(), "The step at which it arrives. Default 0."},
      {"preempt", Type::list(step(), 1000), "Steps before which it loses its cache and recomputes."},
      {"cancel", step(), "The step before which it is withdrawn."},
      {"draft", draft(), "Drafted tokens that each decode verifies. Only for a probe."},
      {"teacher_forced", Type::flag(), "Whether its answer goes in with its prompt. Only for a probe."},
  });
  return with_rank_keys(Type::table({
      {"name", Type::text(), "For reports."},
      {"requests", Type::list(Type::either(Type::text(), member), kMaxBatchSize),
       "In the order of their rows."},
      {"step_tokens", length(), "The most tokens in one step."},
      {"prefix_cache", Type::flag(), "Whether requests reuse each other's pages."},
      {"page_size", page_size(), "Tokens in a page of the cache."},
      {"cache", Type::choice<CacheState>(), "The state of the free pages."},
      {"pad_to", pad_to(), "Padding of each step."},
      {"threads", Type::integer(1, kMaxThreads), "Threads that divide each op."},
      {"isa", Type::choice<Isa>(), "The instruction set."},
  }));
}

Type expectation_type() {
  const Type either_way = Type::choice(std::span<const std::string_view>(enum_names(Verdict{})).first(2));
  std::vector<Key> keys{
      {"verdict", Type::list(Type::choice<Verdict>()), "Of the whole row. Default: invariant or dependent."}};
  for (const Depth depth : {Depth::kTokens, Depth::kLogits, Depth::kTensors}) {
    keys.push_back({name_of(depth), either_way, "Whether any difference reaches this deep."});
  }
  for (const Key& axis : vary_type().keys)
    keys.push_back({axis.name, either_way, "Whether changing this axis alone changes a bit."});
  return Type::either(Type::list(Type::choice<Verdict>()), Type::table(keys));
}

// A list of policies or factors gives a row for each.
Type swept_capacity_type() {
  Type table = capacity_type();
  for (Key& key : table.keys) {
    if (key.name == "policy" || key.name == "factor") key.type = Type::list(key.type, 100);
  }
  return table;
}

Type server_type() {
  return Type::table({
      {"url", Type::text(), "Such as \"http://127.0.0.1:8080\". --server replaces it."},
      {"api", Type::choice<ServerApi>(), "\"openai\" is for any other compatible endpoint."},
      {"model", Type::text(), "The name to ask for. Default: the first that the server lists."},
      {"chat", Type::flag(), "For \"openai\": use chat completions."},
      {"metric", Type::text(), "A gauge at /metrics that counts running requests, and no waiting ones."},
      {"top_logprobs", Type::integer(0, 1000), "Logprobs to compare at each token. Default 5."},
      {"extra", Type::text(), "A JSON object of further fields for each request."},
  });
}

Type engine_type() {
  return with_rank_keys(Type::table({
      {"name", Type::text(), "For reports and for --engine."},
      {"model", model_type(), "In place of [model]."},
      {"server", server_type(), "A running server to test, in place of the reference engine."},
      {"command", Type::list(Type::text(), 1000), "A program to start and test instead, with its arguments."},
      {"folder", Type::text(), "Where the command runs, relative to this file. Default: this file's folder."},
      {"vocab", count(2),
       "For a server or a command: token ids stay below this. Default: that of [model], or 256."},
      {"capacity", Type::either(Type::choice(policy_names()), swept_capacity_type()),
       "The routing. Default \"off\"."},
      {"design", Type::choice<Design>(), "Which tokens reach which experts. Default \"token-choice\"."},
      {"depth_share", Type::positive(1),
       "Of a prompt's tokens that enter a Mixture of Depths layer. Default 0.125."},
      {"bias_update", Type::positive(1), "How far each step moves an expert's bias toward an even load."},
      {"pad_to", pad_to(),
       "Pad each step to a multiple of this many rows, to a power of two, or each request to the longest."},
      {"kernels", Type::choice<KernelMode>(), "Default \"invariant\"."},
      {"plugin", Type::text(), "A kernel plugin whose ops replace the engine's, relative to this file."},
      {"step_tokens", length(), "The most tokens in one step; longer prompts are cut. Default 2048."},
      {"cpu_moe", Type::either(length(), Type::choice(spellings("all", "none"))),
       "On CUDA, the first layers whose experts stay on the CPU. Default: as the command line says."},
      {"expect", expectation_type(),
       "The verdicts that pass, or a table by depth and axis. Default \"invariant\"."},
      {"cause", Type::list(Type::choice<Cause>()), "Fail if the engine is dependent for any other reason."},
  }));
}

}  // namespace

Type capacity_type() {
  return Type::table({
      {"policy", Type::choice(policy_names()), "A real system's settings, which the other keys override."},
      {"factor", Type::positive(1e6), "The capacity factor."},
      {"fraction", Type::positive(1e6), "Slots per expert, as a share of the tokens."},
      {"slots", count(0), "Slots per expert, whatever the number of tokens."},
      {"minimum", count(0), "The fewest slots per expert."},
      {"formula", Type::choice<Formula>(), "How the factor gives slots."},
      {"gate", Type::choice<Score>(), "How logits become scores. Default: the model's."},
      {"top_k", count(), "Experts per token. Default: the model's."},
      {"groups", count(), "Equal groups of experts."},
      {"kept_groups", count(), "A token chooses only within its best groups, this many."},
      {"group_best", count(), "A group scores the sum of this many of its best experts. Default 2."},
      {"scale", Type::positive(1e6), "A last factor on the weights."},
      {"tries", count(), "How many of its best experts a token may ask."},
      {"scope", Type::choice<Scope>(), "Which tokens share slots."},
      {"budget", Type::choice<Budget>(),
       "Whether each expert has its own slots, or a rank's experts pool theirs."},
      {"chunk", count(), "Tokens that share slots under scope \"chunk\"."},
      {"sequences", count(), "Requests that share slots under scope \"sequence\"."},
      {"layout", Type::choice<Layout>(), "How the batch is flattened."},
      {"sweep", Type::choice<Sweep>(), "Whether all first choices are served before any second one."},
      {"priority", Type::choice<Priority>(), "Who wins a contested slot."},
      {"norm", Type::choice<Norm>(), "When weights are divided by their sum, relative to the drop."},
      {"padding", Type::choice<Padding>(), "Whether padding rows take slots."},
      {"second_expert", Type::choice<SecondExpert>(), "Random modes of top-2 routing. Default \"best\"."},
      {"thinning", Type::positive(1),
       "A thinned second expert is asked with probability weight / thinning. Default 0.2."},
      {"seed", seed(), "Of the random modes. Default 0."},
  });
}

const Type& scenario_type() {
  static const Type type = Type::table({
      {"title", Type::text(), "For reports. Default: the file's name."},
      {"tags", Type::list(Type::text()), "For --tag."},
      {"require", Type::list(Type::text()),
       "Axes, or values of one such as \"avx512\", that fail the row if they are skipped."},
      {"timeout", Type::positive(1e7), "Seconds after which the scenario is stopped."},
      {"seed", seed(), "Of random prompts and neighbours. Default 0."},
      {"repeats", Type::integer(2, 100'000), "Runs of each probe alone, which must agree. Default 2."},
      {"model", model_type(), "The model under test."},
      {"probe", Type::list(request_type(), kMaxRequests), "A request whose answer is watched."},
      {"request", Type::list(request_type(), kMaxRequests), "An unwatched request for [[batch]]."},
      {"vary", vary_type(), "Each combination of these values is a case."},
      {"batch", Type::list(batch_type(), 100'000), "A case written out by hand."},
      {"engine", Type::list(engine_type(), 1000), "One row of the table, with its own baseline."},
  });
  return type;
}

}  // namespace cobatch
