#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "harness/scenario/scenario.h"

namespace cobatch {

// One batch, to be compared with its probes run alone.
struct Case {
  size_t number = 0;  // from 1
  std::string label;
  std::vector<int> at;  // per axis, the index of its value, or -1 if it has no bearing on this case
  std::vector<Member> members;
  Conditions conditions;
  size_t batch_size = 1;  // the requests that are meant to share a step
  bool needs_crowds = false;

  bool by_hand() const { return at.empty() || at.front() < 0; }
};

// Tokens that only a run of the model can find. Where a list is empty, random tokens stand in.
struct Crowds {
  std::vector<std::vector<Token>> crowding;  // for each probe: they want the same experts as it does
  std::vector<Token> outliers;               // they have the largest activations
};

// The cases of a scenario: each combination of the axes, then the batches written by hand. They are made on
// demand, so a long list costs no memory.
class Cases {
 public:
  // A `fixed` axis is one that the target cannot vary. Its first value then stands for its absence, so that
  // the other axes still get their cases.
  explicit Cases(const Scenario& scenario, std::set<AxisKind> fixed = {}, size_t max_positions = SIZE_MAX);

  size_t size() const { return combinations_.size() + scenario_.batches.size(); }
  Case make(size_t index, const Crowds& crowds) const;
  bool need_crowds() const;

 private:
  std::vector<int> unravel(size_t combination) const;
  const AxisValue* value_of(AxisKind kind, const std::vector<int>& at) const;
  bool is_distinct(const std::vector<int>& at) const;
  int64_t number_of(AxisKind kind, const std::vector<int>& at) const;
  Conditions make_conditions(const std::vector<int>& at) const;
  Member make_probe(const std::vector<int>& at) const;
  void warm_up(const std::vector<int>& at, Case& made) const;
  std::vector<Member> make_members(const std::vector<int>& at, const Crowds& crowds) const;
  std::vector<Token> neighbour_prompt(const std::vector<int>& at, const Crowds& crowds,
                                      size_t neighbour) const;

  const Scenario& scenario_;
  std::set<AxisKind> fixed_;
  std::vector<uint32_t> combinations_;
  size_t max_positions_;  // the least among the engines
  size_t step_tokens_ = SIZE_MAX;
};

// Undoes what an axis sets. The axes that choose the members set nothing here.
void clear_axis(AxisKind kind, Conditions& conditions);
void clear_axis(AxisKind kind, Script& script);
bool uses_axis(AxisKind kind, const Case& batch);

// Whether an axis describes the probe's neighbours, and so means nothing in a batch of one.
constexpr bool is_about_neighbours(AxisKind kind) {
  return kind > AxisKind::kBatchSize && kind <= AxisKind::kDraw;
}

}  // namespace cobatch
