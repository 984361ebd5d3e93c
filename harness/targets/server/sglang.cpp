#include "harness/targets/server/api.h"

namespace cobatch {
namespace {

using nlohmann::json;

class Sglang final : public Api {
 public:
  using Api::Api;

  void meet(Http& http, Reach& reach) override {
    choose_model(http, reach);
    json settings = http.look_up("/server_info");
    if (settings.empty()) settings = http.look_up("/get_server_info");
    reach.seeds = field(settings, "enable_deterministic_inference") != false;
    reach.slots = count_in(settings, "max_running_requests", reach.slots);
  }

  // The metric comes last, as it is updated only every few dozen steps.
  std::vector<Gauge> gauges() const override {
    return {loads_gauge(), legacy_loads_gauge(), prometheus_gauge("sglang:num_running_reqs")};
  }

  std::optional<std::string> flush_route() const override { return "/flush_cache"; }

  std::vector<Token> tokenize(Http& http, const std::string& text) const override {
    return ids_of(http.post("/tokenize", {{"model", spec_.model}, {"prompt", text}}).at("tokens"));
  }

  // Each prompt has its own settings, and all reach the scheduler as one message.
  bool shares_call(std::span<const Order> call, const Order& next) const override {
    return !would_share_prefix(call, next);
  }

  std::string route() const override { return "/generate"; }

  json body(std::span<const Order> call) const override {
    json settings = json::array();
    for (const Order& order : call) {
      const Sampling& sampling = order.sampling;
      settings.push_back({{"max_new_tokens", order.max_tokens},
                          {"ignore_eos", true},
                          {"temperature", sampling.temperature},
                          {"top_k", sampling.top_k == 0 ? -1 : static_cast<int64_t>(sampling.top_k)},
                          {"top_p", sampling.top_p},
                          {"min_p", 0},
                          {"repetition_penalty", 1},
                          {"presence_penalty", 0},
                          {"frequency_penalty", 0}});
      if (sampling.seed) settings.back()["sampling_seed"] = *sampling.seed % INT32_MAX;
    }
    return {{"input_ids", prompts_of(call)},
            {"sampling_params", call.size() == 1 ? settings[0] : settings},
            {"extra_key", call[0].salt},  // older versions cannot take a list
            {"stream", false},
            {"return_logprob", true},
            {"logprob_start_len", -1},
            {"top_logprobs_num", spec_.top_logprobs}};
  }

  std::vector<Completion> parse(const json& reply) const override {
    std::vector<Completion> completions;
    for (const json* item : in_order(reply)) {
      const json& facts = item->at("meta_info");
      const json& chosen = field(facts, "output_token_logprobs");  // [logprob, id, text]
      const json& tops = field(facts, "output_top_logprobs");
      Completion& completion = completions.emplace_back();
      completion.cached = count_in(facts, "cached_tokens", 0);
      // Some versions start "output_ids" with the end of the prompt, so the logprobs' ids come first.
      json ids = chosen.empty() ? item->at("output_ids") : json::array();
      for (const json& triple : chosen) ids.push_back(triple.at(1));
      completion.tokens = ids_of(ids);
      for (size_t i = 0; i < chosen.size(); ++i) {
        Reading& reading = completion.readings.emplace_back(
            Reading{token_label(completion.tokens[i]), logprob_of(chosen.at(i).at(0)), {}});
        if (i >= tops.size()) continue;
        for (const json& triple : tops.at(i))
          reading.top.push_back({token_label(triple.at(1).get<Token>()), logprob_of(triple.at(0))});
      }
    }
    return completions;
  }
};

}  // namespace

std::unique_ptr<Api> sglang_api(ServerSpec spec) { return std::make_unique<Sglang>(std::move(spec)); }

}  // namespace cobatch
