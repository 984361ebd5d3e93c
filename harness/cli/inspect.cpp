#include <cmath>

#include "engine/base/files.h"
#include "engine/base/json_file.h"
#include "engine/base/text.h"
#include "engine/model/footprint.h"
#include "engine/numerics/random.h"
#include "engine/ranks/traffic.h"
#include "engine/routing/gate.h"
#include "harness/cli/commands.h"
#include "harness/cli/common.h"
#include "harness/cli/model_options.h"
#include "harness/record/json.h"
#include "harness/report/console.h"

namespace cobatch {
namespace {

struct InspectArguments {
  ModelArguments model;
  RankChoice ranks;
  double bandwidth = 100;
  std::string routing;
  std::string json;
};

// Each fact goes to the terminal and into the JSON document.
class Sheet {
 public:
  void line(std::string_view name, std::string_view value) { text += fmt::format("{:<14}{}\n", name, value); }

  std::string text;
  Json document{{"format", kRecordFormat}};
};

uint64_t whole(double value) { return static_cast<uint64_t>(std::round(value)); }

double choose(size_t from, size_t count) {
  double ways = count <= from ? 1 : 0;
  for (size_t i = 0; i < std::min(count, from - count) && count <= from; ++i)
    ways = ways * static_cast<double>(from - i) / static_cast<double>(i + 1);
  return std::round(ways);
}

// The sets of top_k experts that touch no more groups than the gate keeps.
double count_combinations(const Gate& gate, size_t experts) {
  if (gate.kept_groups >= gate.groups) return choose(experts, gate.top_k);
  // To take that many experts from so many given groups, some from each.
  std::vector<double> ways(gate.top_k + 1);
  ways[0] = 1;
  double total = 0;
  for (size_t touched = 1; touched <= std::min(gate.kept_groups, gate.top_k); ++touched) {
    for (size_t taken = gate.top_k + 1; taken-- > 0;) {
      ways[taken] = 0;
      for (size_t own = 1; own <= std::min(taken, experts / gate.groups); ++own)
        ways[taken] += ways[taken - own] * choose(experts / gate.groups, own);
    }
    total += choose(gate.groups, touched) * ways.back();
  }
  return total;
}

void add_sizes(const ModelConfig& config, const Footprint& footprint, double bandwidth, Sheet& sheet) {
  const double unread = config.tied_head ? 0 : footprint.embedding.parameters;
  sheet.line("parameters",
             fmt::format("{} in all, {} active{}", count_text(footprint.total.parameters),
                         count_text(footprint.active.parameters),
                         config.tied_head ? ""
                                          : fmt::format(", {} of those beyond the embedding",
                                                        count_text(footprint.active.parameters - unread))));
  sheet.document["parameters"] = {{"total", whole(footprint.total.parameters)},
                                  {"active", whole(footprint.active.parameters)},
                                  {"active_less_embedding", whole(footprint.active.parameters - unread)}};

  const Encoding own = config.quantisation.format.encoding;
  std::string formats;
  for (const WeightFormat format : {WeightFormat{}, {Encoding::kFp8, 128}, {Encoding::kMxfp4}}) {
    ModelConfig other = config;
    if (format.encoding != own) other.quantisation.format = format;
    if (format.encoding == Encoding::kMxfp4 && !config.has_experts()) continue;
    const double bytes = measure(other).total.bytes;
    formats += fmt::format("{}{} in {}{}", formats.empty() ? "" : ", ", bytes_text(bytes),
                           name_of(format.encoding), format.encoding == own ? " (as configured)" : "");
    sheet.document["weight_bytes"][name_of(format.encoding)] = whole(bytes);
  }
  sheet.line("weights", formats);
  sheet.document["weight_format"] = name_of(own);

  sheet.line("cache", bytes_text(static_cast<double>(footprint.cache_bytes)) + " for each token");
  const double speed = bandwidth * 1e9 / footprint.read_bytes;
  sheet.line("decode", fmt::format("a lone token reads {} of weights: at most {:.1f} tokens/s at {} GB/s",
                                   bytes_text(footprint.read_bytes), speed, bandwidth));
  sheet.document["cache_bytes_per_token"] = footprint.cache_bytes;
  sheet.document["read_bytes_per_token"] = whole(footprint.read_bytes);
  sheet.document["bandwidth_gb_per_s"] = bandwidth;
  sheet.document["decode_tokens_per_s"] = speed;
}

void add_routing(const ModelConfig& config, Sheet& sheet) {
  const Gate& gate = config.gate;
  const double combinations = count_combinations(gate, config.experts);
  const double factor = static_cast<double>(config.experts) / static_cast<double>(gate.top_k);
  const size_t shared = std::ranges::find(config.layers, true, &LayerConfig::has_experts)->mlp_width;
  sheet.line("experts",
             fmt::format("{} of {}{}, {} wide, in {} layers{}", gate.top_k, config.experts,
                         gate.kept_groups < gate.groups
                             ? fmt::format(" within {} of {} groups", gate.kept_groups, gate.groups)
                             : "",
                         config.expert_width, config.expert_layers(),
                         shared > 0 ? fmt::format("; a shared one {} wide", shared) : ""));
  sheet.line("combinations", fmt::format("{:.7g} for a token in one layer", combinations));
  sheet.line(
      "no drop",
      fmt::format("from a capacity factor of {:.4g}, where slots = factor * k * tokens / experts", factor));
  sheet.document["routing"] = {{"experts", config.experts},
                               {"top_k", gate.top_k},
                               {"groups", gate.groups},
                               {"kept_groups", gate.kept_groups},
                               {"layers", config.expert_layers()},
                               {"expert_width", config.expert_width},
                               {"shared_width", shared},
                               {"combinations", combinations},
                               {"dropless_factor", factor}};
}

using Choices = std::vector<std::vector<uint32_t>>;

// The model's own gate on logits that favour no expert.
Choices even_choices(const ModelConfig& config) {
  Choices choices(std::clamp<size_t>(4'000'000 / config.experts, 1000, 20'000));
  Ranker ranker(config.gate, {});
  std::vector<float> logits(config.experts);
  for (size_t token = 0; token < choices.size(); ++token) {
    for (size_t expert = 0; expert < logits.size(); ++expert) logits[expert] = Random(token).gumbel(expert);
    const std::span<const uint32_t> best = ranker.rank(logits, config.gate.top_k);
    choices[token].assign(best.begin(), best.end());
  }
  return choices;
}

Choices read_choices(const std::string& path, size_t experts) {
  const nlohmann::json file = parse_json(read_file(path, size_t{256} << 20), path);
  const auto refuse = [&] {
    return InputError(
        "{}: 'experts' must hold lists of experts below {}, as 'generate --experts' writes them", path,
        experts);
  };
  if (!file.contains("experts") || !file["experts"].is_array() || file["experts"].empty()) throw refuse();
  Choices choices;
  for (const nlohmann::json& chosen : file["experts"]) {
    choices.emplace_back();
    for (const nlohmann::json& expert : chosen) {
      if (!chosen.is_array() || !expert.is_number_unsigned() || expert >= experts) throw refuse();
      choices.back().push_back(expert);
    }
  }
  return choices;
}

void add_ranks(const ModelConfig& config, const Footprint& footprint, const InspectArguments& arguments,
               Sheet& sheet) {
  const RankLayout layout = arguments.ranks.over({});
  Holders holders(layout, config.experts);
  holders.choose_copies(std::vector<uint64_t>(config.experts, 1), config.gate);
  const size_t most_held = std::ranges::max(holders.by_rank(), {}, &std::vector<uint32_t>::size).size();
  const double expert_bytes =
      footprint.all_experts().bytes *
      (config.upcycled ? 1 : static_cast<double>(most_held) / static_cast<double>(config.experts));
  const double other_bytes = footprint.total.bytes - footprint.all_experts().bytes;
  const size_t most_reached = most_ranks_reached(layout, config.experts, config.gate);
  sheet.line("ranks", fmt::format("{}, with up to {} and {} of them each; rank 0 has {} more", layout.ranks,
                                  counted(most_held, "expert") + " of a layer", bytes_text(expert_bytes),
                                  bytes_text(other_bytes)));
  sheet.line("reach",
             fmt::format("a token's experts lie on at most {} in a layer", counted(most_reached, "rank")));
  Json& ranks = sheet.document["ranks"] = {{"count", layout.ranks},
                                           {"experts_per_rank", most_held},
                                           {"expert_bytes_per_rank", whole(expert_bytes)},
                                           {"other_bytes", whole(other_bytes)},
                                           {"most_ranks_per_token", most_reached}};

  const bool given = !arguments.routing.empty();
  const Choices choices = given ? read_choices(arguments.routing, config.experts) : even_choices(config);
  for (const KernelMode mode : {KernelMode::kInvariant, KernelMode::kAdaptive}) {
    const Traffic traffic =
        predict_traffic(layout, config.experts, config.hidden, choices, mode == KernelMode::kAdaptive,
                        config.family->weighs_expert_input);
    const double per_token =
        static_cast<double>(traffic.bytes * config.expert_layers()) / static_cast<double>(traffic.tokens);
    sheet.line(mode == KernelMode::kInvariant ? "traffic" : "",
               fmt::format("{} for each token with {} kernels, {}", bytes_text(per_token), name_of(mode),
                           given ? fmt::format("and {} bytes for this routing", traffic.bytes)
                                 : "under even routing"));
    Json& own = ranks["traffic"][name_of(mode)] = {{"bytes_per_token", per_token}};
    if (given)
      own.update(Json{{"rows_sent", traffic.rows_sent},
                      {"rows_returned", traffic.rows_returned},
                      {"bytes", traffic.bytes},
                      {"load", traffic.load}});
  }
}

Exit inspect_command(const InspectArguments& arguments) {
  const ModelSource source = open_config(arguments.model.name, arguments.model.changes());
  const ModelConfig& config = source.config;
  const RankChoice& ranks = arguments.ranks;
  if (!ranks.ranks && (ranks.placement || ranks.copies || !arguments.routing.empty()))
    throw InputError("--placement, --copies and --routing need --ranks");
  if (ranks.copies > 0U && !arguments.routing.empty())
    throw InputError("--routing has no steps, and copies are chosen by step; leave out --copies");
  if (ranks.ranks && !config.has_experts()) throw InputError("ranks hold experts, and the model is dense");
  check_distinct(
      {source.seeded() ? arguments.model.name : (source.path / "config.json").string(), arguments.routing},
      {arguments.json});
  const Output json(arguments.json);

  Sheet sheet;
  sheet.line("model", fmt::format("{}: {}, {} of width {}, {} tokens", printable(source.name),
                                  config.family->model_type, counted(config.layers.size(), "layer"),
                                  config.hidden, config.vocab));
  sheet.document.update(Json{{"model", source.name},
                             {"model_type", config.family->model_type},
                             {"layers", config.layers.size()},
                             {"hidden", config.hidden},
                             {"vocab", config.vocab}});
  const Footprint footprint = measure(config);
  add_sizes(config, footprint, arguments.bandwidth, sheet);
  if (config.has_experts()) add_routing(config, sheet);
  if (ranks.ranks) add_ranks(config, footprint, arguments, sheet);
  print_result(sheet.text);
  json.write(print_json(sheet.document));
  return Exit::kAsExpected;
}

}  // namespace

void add_inspect(CommandLine& line) {
  Command command = line.add("inspect", "Show a model's sizes and routing, from its config alone",
                             "  cobatch inspect --model ./checkpoint --bandwidth 40\n"
                             "  cobatch inspect --model deepseek-v3 --full-size --ranks 320 --copies 64");
  InspectArguments& arguments = command.runs(inspect_command);
  add_model_options(command, arguments.model);
  command.number("--bandwidth", arguments.bandwidth, 1e-3, 1e9, "Of the memory, in GB/s (default 100)");
  add_rank_options(command, arguments.ranks);
  command.text("--routing", "FILE", arguments.routing,
               "Predict the traffic of what 'generate --experts --json' wrote");
  add_json_option(command, arguments.json);
}

}  // namespace cobatch
