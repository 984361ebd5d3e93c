#include <algorithm>
#include <map>

#include "engine/base/text.h"
#include "harness/cli/commands.h"
#include "harness/cli/common.h"
#include "harness/record/fields.h"
#include "harness/report/columns.h"
#include "harness/report/console.h"
#include "harness/scenario/logits_file.h"
#include "harness/scenario/sections.h"
#include "harness/targets/load.h"

namespace cobatch {
namespace {

constexpr size_t kDropsShown = 20;
constexpr size_t kHoldersShown = 10;

struct RouteArguments {
  std::string file;
  Value options;
  std::optional<std::string> tensor;
  std::optional<size_t> sequence_length;
  std::string json;
};

// Everyone who bid for one expert's slots in one pool.
struct Contest {
  SlotPool pool;
  std::vector<size_t> holders;
  std::vector<size_t> dropped;
};
using Contests = std::map<std::pair<uint32_t, uint32_t>, Contest>;  // by pool and expert

std::vector<TokenPlace> place_tokens(const DumpedLogits& dump, const RouteArguments& arguments) {
  const size_t length = arguments.sequence_length.value_or(dump.shape[dump.shape.size() - 2]);
  if (dump.tokens() % length != 0)
    throw InputError("--sequence-length {} does not divide the {} tokens", length, dump.tokens());
  std::vector<TokenPlace> places;
  places.reserve(dump.tokens());
  for (size_t token = 0; token < dump.tokens(); ++token) {
    const auto offset = static_cast<uint32_t>(token % length);
    places.push_back({static_cast<uint32_t>(token / length), offset, offset,
                      !dump.padding.empty() && dump.padding[token] != 0});
  }
  return places;
}

// Only those in which someone lost.
Contests find_contests(const Routing& routing) {
  Contests contests;
  for (size_t token = 0; token < routing.tokens(); ++token) {
    for (const Bid& bid : routing.bids_of(token)) {
      if (bid.state == Bid::State::kUnused) continue;
      Contest& contest = contests[{routing.pools[token].id, bid.expert}];
      contest.pool = routing.pools[token];
      (bid.granted() ? contest.holders : contest.dropped).push_back(token);
    }
  }
  std::erase_if(contests, [](const auto& entry) { return entry.second.dropped.empty(); });
  return contests;
}

std::string list_tokens(std::span<const size_t> tokens) {
  if (tokens.empty()) return "-";
  const size_t shown = std::min(tokens.size(), kHoldersShown);
  return fmt::format("{}{}", fmt::join(tokens.first(shown), " "),
                     shown < tokens.size() ? fmt::format(" and {} more", tokens.size() - shown) : "");
}

std::string render_routing(const Routing& routing, const LoadFigures& load, const Contests& contests) {
  const auto [fewest, most] = std::ranges::minmax(routing.pools, {}, &SlotPool::slots);
  const std::string slots = fewest.slots == most.slots
                                ? counted(most.slots, "slot")
                                : fmt::format("{} to {} slots", fewest.slots, most.slots);
  std::string out =
      hanging("tokens    ", fmt::format("{} on {}", routing.tokens(), counted(routing.experts, "expert")));
  out += hanging("capacity  ", fewest.slots == kUnlimited ? "no limit" : slots + " per expert");
  out += hanging("dropped   ", share(load.dropped, load.wanted));
  out += hanging("load      ",
                 fmt::format("{}", fmt::join(load.tokens_per_expert.empty() ? std::vector<uint64_t>()
                                                                            : load.tokens_per_expert[0],
                                             " ")));
  out += hanging("balance   ",
                 fmt::format("worst load {:.2f} times the mean, balance loss {:.4f}, z-loss {:.4f}",
                             load.worst_load_over_mean, load.balance_loss, load.z_loss));
  if (contests.empty()) return out;

  Table table{{{"group", true}, {"expert", true}, {"tokens turned away"}, {"because of tokens"}}};
  for (const auto& [key, contest] : contests) {
    if (table.size() > kDropsShown) break;
    table.push_back({{std::to_string(key.first), true},
                     {std::to_string(key.second), true},
                     {list_tokens(contest.dropped)},
                     {list_tokens(contest.holders)}});
  }
  out += '\n' + render_table(table, Console::of(stdout));
  if (contests.size() > kDropsShown)
    out += fmt::format("and {} more full experts; --json lists all\n", contests.size() - kDropsShown);
  return out;
}

Json routing_json(const Routing& routing, const LoadFigures& load, const Contests& contests) {
  const auto slots = [](const SlotPool& pool) {
    return pool.slots == kUnlimited ? Json() : Json(pool.slots);
  };
  Json document{{"format", kRecordFormat},
                {"capacity", slots(std::ranges::max(routing.pools, {}, &SlotPool::slots))},
                {"dropped", std::ranges::count(routing.bids, Bid::State::kRefused, &Bid::state)},
                {"load", encode(load)},
                {"full_experts", Json::array()},
                {"weights", Json::array()}};
  for (const auto& [key, contest] : contests) {
    document["full_experts"].push_back({{"group", key.first},
                                        {"expert", key.second},
                                        {"capacity", slots(contest.pool)},
                                        {"dropped", contest.dropped},
                                        {"holders", contest.holders}});
  }
  for (size_t token = 0; token < routing.tokens(); ++token) {
    std::vector<float> weights(routing.experts);
    for (const Bid& bid : routing.bids_of(token)) weights[bid.expert] = bid.weight;
    document["weights"].push_back(weights);
  }
  return document;
}

Exit route_command(const RouteArguments& arguments) {
  const Output json(arguments.json);
  check_distinct({arguments.file}, {arguments.json});
  const DumpedLogits dump = read_logits(arguments.file, arguments.tensor);
  const RoutingRule rule = make_rule(read_routing_options(arguments.options), dump.experts(), nullptr);
  const std::vector<TokenPlace> places = place_tokens(dump, arguments);
  const RoutingInput input{{dump.values.data(), dump.tokens(), dump.experts()}, places, dump.bias};
  Routing routing;
  route(rule, input, routing);

  Load load;
  load.add(rule, input, routing);
  const Contests contests = find_contests(routing);
  print_result(render_routing(routing, load.figures(), contests));
  if (json.wanted()) json.write(print_json(routing_json(routing, load.figures(), contests)));
  return Exit::kAsExpected;
}

}  // namespace

void add_route(CommandLine& line) {
  Command command =
      line.add("route", "Apply a routing policy to dumped router logits",
               "  cobatch route logits.json --policy megatron --top-k 2 --factor 1.0\n"
               "  cobatch route layer3.npy --policy deepspeed --top-k 8 --minimum 0 --json out.json");
  RouteArguments& arguments = command.runs(route_command);
  command.text("FILE", "", arguments.file, "Logits as JSON, .npy or .safetensors").required();
  static const Type options = capacity_type();
  for (const Key& key : options.keys) {
    std::string name = "--" + fold_name(key.name);
    const bool is_choice = key.type.kind == Type::Kind::kChoice;
    const std::string help(key.help.substr(0, key.help.find(" Default: the model's")));
    command.option(name, is_choice ? "NAME" : "N",
                   is_choice ? fmt::format("{} ({})", help, fmt::join(key.type.names, ", ")) : help,
                   [&, name](const std::string& text) {
                     arguments.options.items.push_back(parse_argument(text, key, name));
                   });
  }
  command.text("--tensor", "NAME", arguments.tensor,
               "The key or tensor that holds the logits (default: logits)");
  command.count("--sequence-length", arguments.sequence_length, DumpedLogits::kMaxValues,
                "Tokens in each sequence of a flat file");
  add_json_option(command, arguments.json);
}

}  // namespace cobatch
