#pragma once

#include "harness/targets/server/gauge.h"
#include "harness/targets/server/http.h"

namespace cobatch {

// One request, as a server gets it.
struct Order {
  std::vector<Token> prompt;
  size_t max_tokens = 1;
  Sampling sampling{};  // without a seed, the server draws its own
  size_t arrival = 0;
  bool watched = false;
  bool caches = false;  // whether it may reuse a cached prefix
  std::string salt{};   // only requests with equal salts share prefixes
};

struct Completion {
  std::vector<Token> tokens;
  std::optional<std::string> text;  // in their place
  std::vector<Reading> readings;    // as given: a null value is NaN
  size_t cached = 0;                // prompt tokens that the server says it reused
};

// The routes and fields of one kind of server. A reply of the wrong shape throws an exception of the JSON
// library.
class Api {
 public:
  explicit Api(ServerSpec spec) : spec_(std::move(spec)) {}
  virtual ~Api() = default;

  // Asks the server for its model and its limits.
  virtual void meet(Http& http, Reach& reach);

  // The best first.
  virtual std::vector<Gauge> gauges() const { return {}; }

  // Whether a request can be kept from the prefix cache.
  virtual bool isolates() const { return true; }
  virtual std::optional<std::string> flush_route() const { return std::nullopt; }

  // Whether it sends prompts as text from now on, if it did not before.
  virtual bool switch_to_text() { return false; }
  virtual std::vector<Token> tokenize(Http& http, const std::string& text) const = 0;

  // Whether `next` can go in one call with these orders, which is the surest way into one step.
  virtual bool shares_call(std::span<const Order> call, const Order& next) const = 0;

  virtual std::string route() const = 0;
  virtual nlohmann::json body(std::span<const Order> call) const = 0;
  virtual std::vector<Completion> parse(const nlohmann::json& reply) const = 0;

  const ServerSpec& spec() const { return spec_; }

 protected:
  // Asks for the list of models, settles on one, and returns its entry.
  nlohmann::json choose_model(Http& http, Reach& reach);

  ServerSpec spec_;
};

std::unique_ptr<Api> llama_cpp_api(ServerSpec spec);
std::unique_ptr<Api> vllm_api(ServerSpec spec);
std::unique_ptr<Api> sglang_api(ServerSpec spec);
std::unique_ptr<Api> openai_api(ServerSpec spec);

// What the APIs share.

// Null if it is absent, also where `object` is no object.
const nlohmann::json& field(const nlohmann::json& object, const char* key);
size_t count_in(const nlohmann::json& object, const char* key, size_t otherwise);
double logprob_of(const nlohmann::json& value);
std::vector<Token> ids_of(const nlohmann::json& list);

// A list of ids for one order, and a list of such lists for several.
nlohmann::json prompts_of(std::span<const Order> call);

// Whether one set of sampling fields serves both.
bool alike(const Order& first, const Order& second);

// Whether one salt for the call would let a watched request share a prefix that it should compute itself.
bool would_share_prefix(std::span<const Order> call, const Order& next);

// The items of a list, each at its "index" if it has one. A lone object stands for a list of one.
std::vector<const nlohmann::json*> in_order(const nlohmann::json& items);

// From {"logprob": X, "top_logprobs": [{"logprob": X}]}, each with an "id" or a "token".
Reading reading_of(const nlohmann::json& entry);

}  // namespace cobatch
