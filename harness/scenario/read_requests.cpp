#include <algorithm>
#include <map>
#include <utility>

#include "engine/runtime/engine.h"
#include "harness/scenario/keys.h"
#include "harness/scenario/prompts.h"
#include "harness/scenario/sections.h"
#include "harness/text/prompt_file.h"

namespace cobatch {
namespace {

std::vector<Token> read_prompt(const Value& table, const Scenario& scenario, Random random) {
  const Value* tokens = table.find("tokens");
  const Value* text = table.find("prompt");
  const Value* length = table.find("length");
  if (std::ranges::count(std::array{tokens, text, length}, nullptr) < 2) {
    table.fail("'tokens', 'prompt' and 'length' each give the prompt; use only one of them");
  }
  std::vector<Token> prompt;
  if (tokens != nullptr) {
    for (const Value& token : tokens->items) {
      if (token.as<size_t>() >= scenario.vocab && !scenario.vocab_assumed) {
        token.fail(fmt::format("token id {} is outside the vocabulary, which ends at {}", token.integer,
                               scenario.vocab - 1));
      }
      prompt.push_back(token.as<Token>());
    }
  } else if (text != nullptr) {
    if (text->text.empty()) text->fail("the prompt has no tokens");
    prompt = byte_tokenizer()->encode(text->text);  // until an engine's own tokenizer has seen it
  } else {
    prompt = random_tokens(random, length != nullptr ? length->as<size_t>() : 24, scenario.vocab);
  }
  return prompt;
}

// Each model must be able to serve the request. A text is left with the last one's tokens.
void check_on_models(Member& member, const Value& table, const Scenario& scenario) {
  const Value& place = member.text.empty() ? table : *table.find("prompt");
  const Tokenizer* last = nullptr;
  for (const EngineSpec& engine : scenario.engines) {
    if (!engine.model) continue;
    place.blaming([&] {
      if (!member.text.empty() && std::exchange(last, engine.tokenizer.get()) != engine.tokenizer.get())
        member.request.prompt = engine.tokenizer->encode(member.text);
      check_request(member.request, engine.model->config);
    });
  }
}

// The table once for each line of its file, with that line as its prompt.
std::vector<Value> expand_prompts(Value table, const std::filesystem::path& folder) {
  const Value file = *table.find("prompts");
  if (table.find("prompt") != nullptr || table.find("tokens") != nullptr || table.find("length") != nullptr)
    file.fail("'prompts' gives the prompts; leave out 'prompt', 'tokens' and 'length'");
  const std::string stem = table.find("name") != nullptr ? table.find("name")->text + " " : "";
  std::erase_if(table.items, [](const Value& item) { return item.key == "prompts" || item.key == "name"; });
  const auto origin = std::make_shared<const std::string>(folder / file.text);
  const std::vector<FilePrompt> prompts = file.blaming([&] { return read_prompts(*origin); });
  if (prompts.size() > kMaxRequests)
    file.fail(fmt::format("the file has {} prompts; the limit is {}", prompts.size(), kMaxRequests));
  std::vector<Value> tables;
  for (const FilePrompt& prompt : prompts) {
    std::vector<Value>& items = tables.emplace_back(table).items;
    items.push_back({Value::Kind::kText, "name", origin, prompt.line, 0, 0, stem + prompt.name, {}});
    items.push_back({Value::Kind::kText, "prompt", origin, prompt.line, 0, 0, prompt.text, {}});
  }
  return tables;
}

Sampling read_sampling(const Value& table) {
  Sampling sampling;
  table.read("temperature", sampling.temperature);
  table.read("top_k", sampling.top_k);
  table.read("top_p", sampling.top_p);
  table.read("seed", sampling.seed);
  return sampling;
}

Script read_script(const Value& entry) {
  Script script;
  entry.read("arrival", script.arrival);
  for (const Value& step : entry.list("preempt")) script.preempt.push_back(step.as<size_t>());
  entry.read("cancel", script.cancel);
  entry.read("draft", script.draft);
  entry.read("teacher_forced", script.teacher_forced);
  if (script.cancel && *script.cancel <= script.arrival) entry.fail("'cancel' must come after 'arrival'");
  return script;
}

Conditions read_conditions(const Value& table) {
  Conditions conditions;
  table.read("threads", conditions.threads);
  table.read("isa", conditions.isa);
  table.read("step_tokens", conditions.step_tokens);
  table.read("page_size", conditions.page_size);
  table.read("cache", conditions.cache);
  table.read("prefix_cache", conditions.prefix_cache);
  if (const Value* pad_to = table.find("pad_to"))
    conditions.padding = padding_rule(pad_to->text, pad_to->as<size_t>());
  conditions.layout = read_rank_choice(table);
  return conditions;
}

class RequestReader {
 public:
  explicit RequestReader(Scenario& scenario) : scenario_(scenario) {}

  // `kind` is "probe" or "request".
  Member read(const Value& table, std::string_view kind, size_t index, size_t count) {
    Member member{count == 1 ? std::string(kind) : fmt::format("{} {}", kind, index + 1), {}};
    table.read("name", member.name);
    names_.add(member.name, table);
    member.request.prompt = read_prompt(table, scenario_, Random(scenario_.seed).fork(kind).fork(index));
    table.read("prompt", member.text);
    member.request.max_tokens = 16;
    table.read("max_tokens", member.request.max_tokens);
    member.request.sampling = read_sampling(table);
    bool ignore_eos = false;
    table.read("ignore_eos", ignore_eos);
    member.request.stops_at_end = !ignore_eos;
    check_on_models(member, table, scenario_);
    count_tokens(member, table);
    if (kind == "probe") member.probe = index;
    known_.emplace(fold_name(member.name), member);
    return member;
  }

  NamedBatch read_batch(const Value& table, size_t index) {
    NamedBatch batch{fmt::format("batch {}", index + 1), {}};
    table.read("name", batch.name);
    batch_names_.add(batch.name, table);
    batch.conditions = read_conditions(table);
    for (const Value& entry : table.list("requests")) {
      const Value* name = entry.kind == Value::Kind::kText ? &entry : entry.find("name");
      if (name == nullptr) entry.fail("an entry of 'requests' needs a 'name'");
      Member& member = batch.members.emplace_back(find(*name));
      member.request.script = read_script(entry);
      if (member.request.script.needs_guesses() && !member.probe)
        entry.fail("only a [[probe]] has an answer to draft from");
      count_tokens(member, entry);
      used_.insert(member.name);
    }
    if (std::ranges::none_of(batch.members, [](const Member& member) { return member.probe.has_value(); })) {
      table.fail("this batch holds no [[probe]], so nothing in it would be watched");
    }
    return batch;
  }

  bool is_used(const Member& member) const { return used_.contains(member.name); }

 private:
  const Member& find(const Value& name) const {
    if (const auto found = known_.find(fold_name(name.text)); found != known_.end()) return found->second;
    std::vector<std::string_view> names;
    names.reserve(known_.size());
    for (const auto& [folded, member] : known_) names.push_back(member.name);
    name.fail(
        fmt::format("no [[probe]] or [[request]] is named '{}'; {}", name.text, suggest(name.text, names)));
  }

  void count_tokens(const Member& member, const Value& place) {
    tokens_ += member.request.prompt.size();
    if (tokens_ > kMaxBatchTokens)
      place.fail(fmt::format("the prompts hold over {} tokens in all, which is the limit", kMaxBatchTokens));
  }

  Scenario& scenario_;
  UniqueNames names_;
  UniqueNames batch_names_;
  std::map<std::string, Member> known_;
  std::set<std::string> used_;
  size_t tokens_ = 0;
};

}  // namespace

void expand_prompt_files(Value& root, const std::filesystem::path& folder) {
  for (Value& list : root.items) {
    if (list.key != "probe" && list.key != "request") continue;
    for (Value& table : std::exchange(list.items, {})) {
      if (table.find("prompts") == nullptr) {
        list.items.push_back(std::move(table));
        continue;
      }
      std::ranges::move(expand_prompts(table, folder), std::back_inserter(list.items));
      if (list.items.size() > kMaxRequests)
        table.fail(
            fmt::format("this makes more than {} of [[{}]], which is the limit", kMaxRequests, list.key));
    }
  }
}

void read_requests(const Value& root, Scenario& scenario) {
  RequestReader reader(scenario);
  std::vector<Value> probes = root.list("probe");
  if (probes.empty()) probes.emplace_back().file = root.file;
  for (size_t i = 0; i < probes.size(); ++i)
    scenario.probes.push_back(reader.read(probes[i], "probe", i, probes.size()));

  const std::vector<Value>& tables = root.list("request");
  std::vector<Member> requests;
  requests.reserve(tables.size());
  for (size_t i = 0; i < tables.size(); ++i)
    requests.push_back(reader.read(tables[i], "request", i, tables.size()));
  for (const Value& table : root.list("batch"))
    scenario.batches.push_back(reader.read_batch(table, scenario.batches.size()));

  // Either would look tested without ever being so.
  for (size_t i = 0; i < requests.size(); ++i) {
    if (!reader.is_used(requests[i]))
      tables[i].fail(fmt::format("'{}' is in no [[batch]]", requests[i].name));
  }
  if (scenario.batches.empty() || root.find("vary") != nullptr) return;
  for (size_t i = 0; i < probes.size(); ++i) {
    if (reader.is_used(scenario.probes[i])) continue;
    probes[i].fail(fmt::format("'{}' is in no [[batch]], and there is no [vary]", scenario.probes[i].name));
  }
}

}  // namespace cobatch
