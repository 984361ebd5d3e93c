// OpenAI's completions, and vLLM's extension of them.
#include <utility>

#include "harness/targets/server/api.h"
#include "harness/targets/server/code_points.h"

namespace cobatch {
namespace {

using nlohmann::json;

std::string piece_label(const std::string& piece) {
  constexpr std::string_view kId = "token_id:";
  return piece.starts_with(kId) ? "id " + piece.substr(kId.size()) : json(piece).dump();
}

// Chat's list of entries, or the parallel lists of plain completions.
std::vector<Reading> readings_in(const json& logprobs) {
  std::vector<Reading> readings;
  for (const json& entry : field(logprobs, "content")) readings.push_back(reading_of(entry));
  if (!readings.empty()) return readings;
  const json& values = field(logprobs, "token_logprobs");
  const json& tops = field(logprobs, "top_logprobs");
  for (const json& piece : field(logprobs, "tokens")) {
    const size_t i = readings.size();
    Reading& reading = readings.emplace_back(Reading{piece_label(piece.get<std::string>()), {}, {}});
    if (i < values.size()) reading.score = logprob_of(values.at(i));
    if (i >= tops.size()) continue;
    for (const auto& [name, value] : tops.at(i).items())
      reading.top.push_back({piece_label(name), logprob_of(value)});
  }
  return readings;
}

size_t cached_in(const json& reply) {
  return count_in(field(field(reply, "usage"), "prompt_tokens_details"), "cached_tokens", 0);
}

json standard_fields(const std::string& model, const Order& order) {
  json fields{{"max_tokens", order.max_tokens},
              {"n", 1},
              {"stream", false},
              {"temperature", order.sampling.temperature},
              {"top_p", order.sampling.top_p},
              {"presence_penalty", 0},
              {"frequency_penalty", 0}};
  if (!model.empty()) fields["model"] = model;
  if (order.sampling.seed) fields["seed"] = *order.sampling.seed % INT64_MAX;
  return fields;
}

// Only standard fields, since some endpoints refuse all others.
class OpenAi final : public Api {
 public:
  using Api::Api;

  void meet(Http& http, Reach& reach) override {
    choose_model(http, reach);
    reach.fixed.insert({AxisKind::kPrefixCache, AxisKind::kTeacherForced});
  }

  bool isolates() const override { return false; }
  bool switch_to_text() override { return !std::exchange(textual_, true); }
  std::vector<Token> tokenize(Http&, const std::string& text) const override { return to_code_points(text); }
  bool shares_call(std::span<const Order>, const Order&) const override { return false; }
  std::string route() const override { return spec_.chat ? "/v1/chat/completions" : "/v1/completions"; }

  json body(std::span<const Order> call) const override {
    json fields = standard_fields(spec_.model, call[0]);
    const json prompt = textual_ ? json(to_prompt_text(call[0].prompt)) : prompts_of(call);
    if (spec_.chat) {
      fields["messages"] = json::array({{{"role", "user"}, {"content", prompt}}});
      if (spec_.top_logprobs > 0) fields.update({{"logprobs", true}, {"top_logprobs", spec_.top_logprobs}});
    } else {
      fields["prompt"] = prompt;
      if (spec_.top_logprobs > 0) fields["logprobs"] = spec_.top_logprobs;
    }
    return fields;
  }

  std::vector<Completion> parse(const json& reply) const override {
    const json& choice = reply.at("choices").at(0);
    std::string text;
    if (spec_.chat) {
      // A model that is still reasoning when its tokens run out has no content yet.
      for (const char* key : {"reasoning_content", "reasoning", "content"}) {
        if (const json& part = field(choice.at("message"), key); !part.is_null())
          text += part.get<std::string>();
      }
    } else {
      text = choice.at("text").get<std::string>();
    }
    std::vector<Reading> readings = readings_in(field(choice, "logprobs"));
    // Tokens that the list leaves out were not seen, and must count as such.
    const size_t generated = count_in(field(reply, "usage"), "completion_tokens", 0);
    readings.resize(std::max(readings.size(), std::min(generated, text.size())));
    return {{{}, text, std::move(readings), cached_in(reply)}};
  }

 private:
  bool textual_ = spec_.chat;
};

class Vllm final : public Api {
 public:
  using Api::Api;

  std::vector<Gauge> gauges() const override { return {prometheus_gauge("vllm:num_requests_running")}; }
  std::optional<std::string> flush_route() const override { return "/reset_prefix_cache"; }

  std::vector<Token> tokenize(Http& http, const std::string& text) const override {
    return ids_of(http.post("/tokenize", {{"model", spec_.model}, {"prompt", text}}).at("tokens"));
  }

  // A reply counts cached tokens for its last prompt only.
  bool shares_call(std::span<const Order> call, const Order& next) const override {
    return alike(call[0], next) && !next.caches && !would_share_prefix(call, next);
  }

  std::string route() const override { return "/v1/completions"; }

  json body(std::span<const Order> call) const override {
    json fields = standard_fields(spec_.model, call[0]);
    const size_t top_k = call[0].sampling.top_k;
    fields.update({{"prompt", prompts_of(call)},
                   {"ignore_eos", true},
                   {"top_k", top_k == 0 ? -1 : static_cast<int64_t>(top_k)},
                   {"min_p", 0},
                   {"repetition_penalty", 1},
                   {"cache_salt", call[0].salt},
                   {"logprobs", spec_.top_logprobs},
                   {"return_tokens_as_token_ids", true},
                   {"return_token_ids", true}});
    return fields;
  }

  std::vector<Completion> parse(const json& reply) const override {
    std::vector<Completion> completions;
    for (const json* choice : in_order(reply.at("choices"))) {
      Completion& completion = completions.emplace_back();
      completion.readings = readings_in(field(*choice, "logprobs"));
      json ids = field(*choice, "token_ids");
      if (ids.is_null()) {  // an older version
        for (const Reading& reading : completion.readings)
          ids.push_back(json::parse(reading.token.starts_with("id ") ? reading.token.substr(3, 10) : "",
                                    nullptr, false));
      }
      completion.tokens = ids_of(ids);
      if (completions.size() == reply.at("choices").size()) completion.cached = cached_in(reply);
    }
    return completions;
  }
};

}  // namespace

std::unique_ptr<Api> openai_api(ServerSpec spec) { return std::make_unique<OpenAi>(std::move(spec)); }
std::unique_ptr<Api> vllm_api(ServerSpec spec) { return std::make_unique<Vllm>(std::move(spec)); }

}  // namespace cobatch
