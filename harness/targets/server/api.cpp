#include "harness/targets/server/api.h"

#include <cmath>

namespace cobatch {

using nlohmann::json;

void Api::meet(Http& http, Reach& reach) { choose_model(http, reach); }

json Api::choose_model(Http& http, Reach& reach) {
  const json models = http.look_up("/v1/models");
  json chosen;
  for (const json& model : field(models, "data")) {
    if (spec_.model.empty()) spec_.model = model.at("id").get<std::string>();
    if (model.at("id") == spec_.model) chosen = model;
  }
  reach.model = spec_.model;
  reach.max_positions = count_in(chosen, "max_model_len", reach.max_positions);
  return chosen;
}

const json& field(const json& object, const char* key) {
  static const json kNull;
  return object.contains(key) ? object.at(key) : kNull;
}

size_t count_in(const json& object, const char* key, size_t otherwise) {
  const json& value = field(object, key);
  return value.is_number_unsigned() && value != 0 ? value.get<size_t>() : otherwise;
}

double logprob_of(const json& value) { return value.is_number() ? value.get<double>() : NAN; }

std::vector<Token> ids_of(const json& list) {
  std::vector<Token> ids;
  for (const json& id : list.get_ref<const json::array_t&>()) {
    if (!id.is_number_unsigned() || id > UINT32_MAX)
      throw RunError("the server's reply has a token id that is none");
    ids.push_back(id.get<Token>());
  }
  return ids;
}

json prompts_of(std::span<const Order> call) {
  json prompts = json::array();
  for (const Order& order : call) prompts.push_back(order.prompt);
  return call.size() == 1 ? prompts[0] : prompts;
}

bool alike(const Order& first, const Order& second) {
  return first.sampling == second.sampling && first.max_tokens == second.max_tokens;
}

bool would_share_prefix(std::span<const Order> call, const Order& next) {
  return !next.caches && std::ranges::any_of(call, [&](const Order& order) {
    return (order.watched || next.watched) && order.prompt[0] == next.prompt[0];
  });
}

std::vector<const json*> in_order(const json& items) {
  if (!items.is_array()) return {&items};
  std::vector<const json*> ordered(items.size());
  for (size_t place = 0; place < items.size(); ++place) {
    const size_t index = items[place].value("index", place);
    if (index >= items.size() || ordered[index] != nullptr)
      throw RunError("the server's reply has index {} twice or out of range", index);
    ordered[index] = &items[place];
  }
  return ordered;
}

Reading reading_of(const json& entry) {
  const auto label = [](const json& item) {
    return item.contains("id") ? token_label(item.at("id").get<Token>()) : item.at("token").dump();
  };
  Reading reading{label(entry), logprob_of(field(entry, "logprob")), {}};
  for (const json& candidate : field(entry, "top_logprobs"))
    reading.top.push_back({label(candidate), logprob_of(field(candidate, "logprob"))});
  return reading;
}

}  // namespace cobatch
