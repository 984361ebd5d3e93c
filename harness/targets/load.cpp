#include "harness/targets/load.h"

#include <algorithm>
#include <numeric>

#include "engine/numerics/reduce.h"

namespace cobatch {

Shortfall shortfall(const RoutingRule& rule, std::span<const Bid> bids) {
  const size_t made = bids.size() - std::ranges::count(bids, Bid::State::kUnused, &Bid::state);
  const size_t granted = std::ranges::count(bids, Bid::State::kGranted, &Bid::state);
  const size_t wanted = std::min(made, rule.experts_choose ? 1 : rule.gate.top_k);
  return {wanted, wanted - std::min(wanted, granted)};
}

Load::LayerTotals& Load::layer(size_t index, size_t experts) {
  layers_.resize(std::max(layers_.size(), index + 1));
  LayerTotals& totals = layers_[index];
  totals.granted.resize(std::max(totals.granted.size(), experts));
  totals.first.resize(totals.granted.size());
  totals.probability.resize(totals.granted.size());
  return totals;
}

void Load::add(const RoutingRule& rule, const RoutingInput& input, const Routing& routing) {
  LayerTotals& totals = layer(input.layer, routing.experts);
  std::vector<float> terms(routing.experts);
  for (size_t token = 0; token < routing.tokens(); ++token) {
    if (input.places[token].padding) continue;
    const std::span<const Bid> bids = routing.bids_of(token);
    ++tokens_;
    ++totals.first[bids[0].expert];
    for (const Bid& bid : bids) {
      totals.granted[bid.expert] += bid.granted() ? 1 : 0;
      refused_ += bid.state == Bid::State::kRefused ? 1 : 0;
    }
    const Shortfall missing = shortfall(rule, bids);
    wanted_ += missing.wanted;
    dropped_ += missing.dropped;

    std::ranges::copy(input.logits[token], terms.begin());
    const SoftmaxTerms softmax = exponentiate(terms);
    const double share = 1.0 / softmax.sum;
    for (size_t expert = 0; expert < terms.size(); ++expert)
      totals.probability[expert] += terms[expert] * share;
    const double log_partition = softmax.max + math::log(softmax.sum);
    squared_log_partitions_ += log_partition * log_partition;
  }
}

void Load::add(const Load& other) {
  for (size_t index = 0; index < other.layers_.size(); ++index) {
    const LayerTotals& more = other.layers_[index];
    LayerTotals& totals = layer(index, more.granted.size());
    for (size_t expert = 0; expert < more.granted.size(); ++expert) {
      totals.granted[expert] += more.granted[expert];
      totals.first[expert] += more.first[expert];
      totals.probability[expert] += more.probability[expert];
    }
  }
  tokens_ += other.tokens_;
  wanted_ += other.wanted_;
  dropped_ += other.dropped_;
  refused_ += other.refused_;
  squared_log_partitions_ += other.squared_log_partitions_;
}

LoadFigures Load::figures() const {
  const auto ratio = [](auto part, auto whole) {
    return whole == 0 ? 0.0 : static_cast<double>(part) / static_cast<double>(whole);
  };
  const auto sum = [](const std::vector<uint64_t>& counts) {
    return std::reduce(counts.begin(), counts.end());
  };
  LoadFigures figures;
  figures.wanted = wanted_;
  figures.dropped = dropped_;
  figures.drop_rate = ratio(dropped_, wanted_);
  figures.z_loss = ratio(squared_log_partitions_, tokens_);
  size_t routed_layers = 0;
  for (const LayerTotals& totals : layers_) {
    figures.tokens_per_expert.push_back(totals.granted);
    const size_t experts = totals.granted.size();
    if (experts == 0) continue;
    ++routed_layers;
    const double worst = ratio(std::ranges::max(totals.granted) * experts, sum(totals.granted));
    figures.worst_load_over_mean = std::max(figures.worst_load_over_mean, worst);
    const uint64_t tokens = sum(totals.first);
    for (size_t expert = 0; expert < experts; ++expert) {
      figures.balance_loss +=
          ratio(totals.first[expert] * experts, tokens) * ratio(totals.probability[expert], tokens);
    }
  }
  figures.balance_loss = ratio(figures.balance_loss, routed_layers);
  return figures;
}

}  // namespace cobatch
