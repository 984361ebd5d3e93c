#include "engine/routing/router.h"

#include <algorithm>
#include <typeinfo>

#include "engine/routing/gate.h"

namespace cobatch {
namespace {

bool starts_chunk(const TokenPlace& place) { return place.offset == 0 && !place.padding; }

void write_log(const RoutingInput& input, const Routing& routing, const RoutingLog& log) {
  for (size_t token = 0; token < routing.tokens(); ++token) {
    const TokenPlace& place = input.places[token];
    if (place.padding) continue;
    const std::span<uint32_t> entry = log.at(place.sequence, place.position);
    std::ranges::fill(entry, RoutingLog::kNoExpert);
    auto next = entry.begin();
    for (const Bid& bid : routing.bids_of(token)) {
      if (bid.granted()) *next++ = bid.expert;
    }
  }
}

}  // namespace

size_t Router::log_width() const {
  if (rule_.scope == Scope::kRequest || rule_.design == Design::kOncePerRequest) return rule_.gate.top_k;
  return rule_.skips_layers() ? 1 : 0;
}

bool Router::is_plain() const {
  return typeid(*this) == typeid(Router) && rule_.design == Design::kTokenChoice &&
         !rule_.capacity.limited() && rule_.spare_tries == 0 && !rule_.experts_choose &&
         rule_.scope != Scope::kRequest && rule_.padding == Padding::kCompete &&
         rule_.second_expert == SecondExpert::kBest && rule_.bias_update == 0;
}

void Router::route(const RoutingInput& input, const RoutingLog& log, Routing& routing) {
  RoutingInput own = input;
  if (rule_.bias_update > 0) {
    std::vector<float>& bias =
        biases_.try_emplace(input.layer, input.bias.begin(), input.bias.end()).first->second;
    bias.resize(input.logits.width);
    own.bias = bias;
  }
  if (rule_.scope == Scope::kRequest) {
    route_within_requests(own, log, routing);
  } else if (rule_.design == Design::kOncePerRequest) {
    route_once_per_request(own, log, routing);
  } else if (rule_.is_soft()) {
    cobatch::route({.gate = {.top_k = input.logits.width}}, {input.logits, input.places}, routing);
  } else {
    cobatch::route(rule_, own, routing);
  }
  if (rule_.bias_update > 0) update_bias(biases_[input.layer], routing);
}

void Router::route_within_requests(RoutingInput input, const RoutingLog& log, Routing& routing) const {
  std::vector<uint32_t> counts(log.page_tables.size() * input.logits.width);
  const RowsOf<uint32_t> held{counts.data(), log.page_tables.size(), input.logits.width};
  for (const TokenPlace& place : input.places) {
    for (size_t position = 0; starts_chunk(place) && position < place.position; ++position) {
      for (const uint32_t expert : log.at(place.sequence, position)) {
        if (expert < held.width) ++held[place.sequence][expert];
      }
    }
  }
  input.held = held;
  cobatch::route(rule_, input, routing);
  write_log(input, routing, log);
}

// A request's first chunk chooses by the mean of its logits, and every later token inherits that choice.
void Router::route_once_per_request(RoutingInput input, const RoutingLog& log, Routing& routing) const {
  std::vector<uint32_t> experts(log.page_tables.size() * rule_.gate.top_k);
  const RowsOf<uint32_t> chosen{experts.data(), log.page_tables.size(), rule_.gate.top_k};
  Ranker ranker(rule_.gate, input.bias);
  for (size_t first = 0; first < input.places.size(); ++first) {
    const TokenPlace& place = input.places[first];
    if (!starts_chunk(place)) continue;
    if (place.position > 0) {
      std::ranges::copy(log.at(place.sequence, 0), chosen[place.sequence].begin());
      continue;
    }
    std::vector<float> mean(input.logits.width);
    const size_t count = chunk_length(input.places, first);
    for (size_t token = first; token < first + count; ++token) {
      for (size_t expert = 0; expert < mean.size(); ++expert) mean[expert] += input.logits[token][expert];
    }
    for (float& logit : mean) logit /= static_cast<float>(count);
    std::ranges::copy(ranker.rank(mean, chosen.width), chosen[place.sequence].begin());
  }
  input.chosen = chosen;
  cobatch::route(rule_, input, routing);
  write_log(input, routing, log);
}

// DeepSeek-V3's balancing: an expert above the mean load becomes a little less attractive, and one below it
// more.
void Router::update_bias(std::span<float> bias, const Routing& routing) const {
  std::vector<size_t> loads(bias.size());
  size_t total = 0;
  for (const Bid& bid : routing.bids) {
    if (bid.state == Bid::State::kUnused) continue;
    ++loads[bid.expert];
    ++total;
  }
  for (size_t expert = 0; expert < bias.size(); ++expert) {
    const size_t scaled = loads[expert] * bias.size();
    if (scaled != total) bias[expert] += scaled < total ? rule_.bias_update : -rule_.bias_update;
  }
}

}  // namespace cobatch
