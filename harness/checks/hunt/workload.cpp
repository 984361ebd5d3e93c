#include "harness/checks/hunt/workload.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/scenario/value.h"

namespace cobatch {
namespace {

std::string request_name(size_t index) { return fmt::format("request {}", index + 1); }

std::string write_tokens(std::span<const Token> tokens) {
  constexpr size_t kPerLine = 16;
  if (tokens.size() <= kPerLine) return fmt::format("[{}]", fmt::join(tokens, ", "));
  std::string out = "[\n";
  for (size_t first = 0; first < tokens.size(); first += kPerLine) {
    out += fmt::format("  {},\n",
                       fmt::join(tokens.subspan(first, std::min(kPerLine, tokens.size() - first)), ", "));
  }
  return out + "]";
}

std::string write_request(const Workload::Item& item, size_t index, bool can_end) {
  const Request& request = item.request;
  std::string out = fmt::format("\n[[{}]]\nname = \"{}\"\ntokens = {}\nmax_tokens = {}\n",
                                item.watched ? "probe" : "request", request_name(index),
                                write_tokens(request.prompt), request.max_tokens);
  if (can_end) out += "ignore_eos = true\n";
  if (request.sampling.temperature != 0)
    out += fmt::format("temperature = {}\n", request.sampling.temperature);
  if (request.sampling.top_k != 0) out += fmt::format("top_k = {}\n", request.sampling.top_k);
  if (request.sampling.top_p != 1) out += fmt::format("top_p = {}\n", request.sampling.top_p);
  if (request.sampling.seed) out += fmt::format("seed = {}\n", *request.sampling.seed);
  return out;
}

std::string write_entry(const Script& script, size_t index) {
  if (script == Script{}) return toml_string(request_name(index));
  std::string out = "{ name = " + toml_string(request_name(index));
  if (script.arrival != 0) out += fmt::format(", arrival = {}", script.arrival);
  if (!script.preempt.empty()) out += fmt::format(", preempt = [{}]", fmt::join(script.preempt, ", "));
  if (script.cancel) out += fmt::format(", cancel = {}", *script.cancel);
  if (script.draft != 0) out += fmt::format(", draft = {}", script.draft);
  if (script.teacher_forced) out += ", teacher_forced = true";
  return out + " }";
}

std::string write_conditions(const Conditions& conditions) {
  std::string out;
  if (conditions.step_tokens) out += fmt::format("step_tokens = {}\n", *conditions.step_tokens);
  if (conditions.prefix_cache) out += "prefix_cache = true\n";
  if (conditions.page_size) out += fmt::format("page_size = {}\n", *conditions.page_size);
  if (conditions.cache != CacheState::kFresh)
    out += fmt::format("cache = \"{}\"\n", name_of(conditions.cache));
  if (const auto& padding = conditions.padding) {
    out +=
        padding->kind == PadTo::kMultiple
            ? fmt::format("pad_to = {}\n", padding->multiple)
            : fmt::format("pad_to = \"{}\"\n", padding->kind == PadTo::kLongest ? "longest" : "power-of-two");
  }
  if (conditions.threads) out += fmt::format("threads = {}\n", *conditions.threads);
  if (conditions.isa) out += fmt::format("isa = \"{}\"\n", name_of(*conditions.isa));
  const RankChoice& layout = conditions.layout;
  if (layout.ranks) out += fmt::format("ranks = {}\n", *layout.ranks);
  if (layout.placement) out += fmt::format("placement = \"{}\"\n", name_of(*layout.placement));
  if (layout.copies) out += fmt::format("copies = {}\n", *layout.copies);
  if (layout.rebalance_every) out += fmt::format("rebalance_every = {}\n", *layout.rebalance_every);
  if (layout.tensor_ranks) out += fmt::format("tensor_ranks = {}\n", *layout.tensor_ranks);
  return out;
}

}  // namespace

size_t Workload::tokens() const {
  size_t sum = 0;
  for (const Item& item : items) sum += item.request.positions();
  return sum;
}

Outing run_workload(const std::shared_ptr<const Target>& target, const Workload& workload) {
  Case batch;
  batch.conditions = workload.conditions;
  std::vector<Member> probes;
  for (const Workload::Item& item : workload.items) {
    Member& member = batch.members.emplace_back(Member{request_name(batch.members.size()), item.request});
    if (!item.watched) continue;
    member.probe = probes.size();
    probes.emplace_back(member).request.script = {};
  }
  Subject subject(target, probes);
  Outing outing{subject.run(batch)};
  outing.differs = !subject.differences(batch.members, outing.run).empty();
  outing.telling =
      subject.sees(batch.members, outing.run) &&
      std::ranges::any_of(outing.run.traces, [](const Trace& trace) { return trace.company > 1; });
  return outing;
}

std::string write_scenario(const Workload& workload, const EngineSpec& engine, std::string_view model) {
  std::string out = fmt::format(
      "# The smallest failing schedule that 'cobatch hunt' found. It passes once the engine is invariant.\n"
      "title = \"Found by hunt\"\n{}{}",
      model.empty() ? "" : "\n[model]\n", model);
  const bool can_end = engine.model && !engine.model->config.end_tokens.empty();
  for (size_t i = 0; i < workload.items.size(); ++i) out += write_request(workload.items[i], i, can_end);
  out += "\n[[batch]]\nname = \"the failing schedule\"\nrequests = [\n";
  for (size_t i = 0; i < workload.items.size(); ++i)
    out += fmt::format("  {},\n", write_entry(workload.items[i].request.script, i));
  return out + fmt::format("]\n{}\n[[engine]]\nname = {}\n{}", write_conditions(workload.conditions),
                           toml_string(engine.name), engine.definition);
}

}  // namespace cobatch
