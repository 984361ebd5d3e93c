#include "harness/targets/server/api.h"

namespace cobatch {
namespace {

using nlohmann::json;

class LlamaCpp final : public Api {
 public:
  using Api::Api;

  void meet(Http& http, Reach& reach) override {
    reach.vocab = count_in(field(choose_model(http, reach), "meta"), "n_vocab", reach.vocab);
    const json properties = http.look_up("/props");
    reach.slots = count_in(properties, "total_slots", reach.slots);
    reach.max_positions =
        count_in(field(properties, "default_generation_settings"), "n_ctx", reach.max_positions);
  }

  std::vector<Gauge> gauges() const override {
    return {slots_gauge(), prometheus_gauge("llamacpp:requests_processing")};
  }

  std::vector<Token> tokenize(Http& http, const std::string& text) const override {
    return ids_of(http.post("/tokenize", {{"model", spec_.model}, {"content", text}, {"add_special", true}})
                      .at("tokens"));
  }

  // The prompts of one call are queued under one lock.
  bool shares_call(std::span<const Order> call, const Order& next) const override {
    return alike(call[0], next);
  }

  std::string route() const override { return "/completion"; }

  json body(std::span<const Order> call) const override {
    const Sampling& sampling = call[0].sampling;
    return {{"model", spec_.model},
            {"prompt", prompts_of(call)},
            {"n_predict", call[0].max_tokens},
            {"ignore_eos", false},  // newer servers refuse it beside a grammar
            {"stop", json::array()},
            // The grammar never ends, so neither does the answer. It also rules out text that is not UTF-8,
            // to which the server answers with status 500. Logprobs come before a grammar.
            {"grammar", R"(root ::= [\x01-\U0010FFFF] root)"},
            {"stream", false},
            {"return_tokens", true},
            {"n_probs", spec_.top_logprobs},
            {"post_sampling_probs", false},
            {"cache_prompt", call[0].caches},
            {"samplers", {"temperature", "top_k", "top_p"}},  // and none of the others
            {"temperature", sampling.temperature},
            {"top_k", sampling.top_k},
            {"top_p", sampling.top_p},
            {"min_p", 0},
            {"dynatemp_range", 0},
            {"mirostat", 0},
            {"repeat_penalty", 1},
            {"presence_penalty", 0},
            {"frequency_penalty", 0},
            {"seed",
             sampling.seed ? static_cast<int64_t>(*sampling.seed % UINT32_MAX) : -1}};  // all ones is random
  }

  std::vector<Completion> parse(const json& reply) const override {
    std::vector<Completion> completions;
    for (const json* item : in_order(reply)) {
      Completion& completion = completions.emplace_back();
      completion.tokens = ids_of(item->at("tokens"));
      completion.cached = count_in(field(*item, "timings"), "cache_n", 0);
      // A token that ends inside a UTF-8 sequence has no entry.
      const json& entries = field(*item, "completion_probabilities");
      size_t next = 0;
      for (const Token token : completion.tokens) {
        const bool listed = next < entries.size() && field(entries.at(next), "id") == token;
        completion.readings.push_back(listed ? reading_of(entries.at(next++))
                                             : Reading{token_label(token), {}, {}});
      }
    }
    return completions;
  }
};

}  // namespace

std::unique_ptr<Api> llama_cpp_api(ServerSpec spec) { return std::make_unique<LlamaCpp>(std::move(spec)); }

}  // namespace cobatch
