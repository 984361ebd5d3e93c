#include "harness/scenario/cases.h"

#include <fmt/core.h>

#include <algorithm>

#include "harness/scenario/prompts.h"

namespace cobatch {
namespace {

size_t requests_ahead(const AxisValue& position, size_t batch_size) {
  if (!position.named) return position.number;
  const auto place = static_cast<Position>(position.number);
  return place == Position::kFirst ? 0 : place == Position::kMiddle ? batch_size / 2 : batch_size - 1;
}

}  // namespace

Cases::Cases(const Scenario& scenario) : scenario_(scenario) {
  size_t count = scenario.axes.empty() ? 0 : 1;
  for (const Axis& axis : scenario.axes) count *= axis.values.size();
  for (uint32_t combination = 0; combination < count; ++combination) {
    if (is_distinct(unravel(combination))) combinations_.push_back(combination);
  }
  for (const EngineSpec& engine : scenario.engines) {
    max_positions_ = std::min(max_positions_, engine.model->config.max_positions);
    step_tokens_ = std::min(step_tokens_, engine.settings.step_tokens);
  }
}

bool Cases::need_crowds() const {
  return std::ranges::any_of(scenario_.axes, [](const Axis& axis) {
    return axis.kind == AxisKind::kNeighbours &&
           std::ranges::count(axis.values, name_of(Neighbours::kCrowding), &AxisValue::text) > 0;
  });
}

std::vector<int> Cases::unravel(size_t combination) const {
  std::vector<int> at(scenario_.axes.size());
  for (size_t axis = at.size(); axis-- > 0;) {
    at[axis] = static_cast<int>(combination % scenario_.axes[axis].values.size());
    combination /= scenario_.axes[axis].values.size();
  }
  return at;
}

const AxisValue* Cases::value_of(AxisKind kind, const std::vector<int>& at) const {
  const auto axis = std::ranges::find(scenario_.axes, kind, &Axis::kind);
  return axis == scenario_.axes.end() ? nullptr : &axis->values[at[axis - scenario_.axes.begin()]];
}

// Leaves out a position beyond the batch, and all but one of the combinations for a batch of one.
bool Cases::is_distinct(const std::vector<int>& at) const {
  const size_t batch_size = value_of(AxisKind::kBatchSize, at)->number;
  if (batch_size > 1) return requests_ahead(*value_of(AxisKind::kPosition, at), batch_size) < batch_size;
  for (size_t axis = 0; axis < at.size(); ++axis) {
    if (is_about_neighbours(scenario_.axes[axis].kind) && at[axis] != 0) return false;
  }
  return true;
}

Case Cases::make(size_t index, const Crowds& crowds) const {
  Case made;
  made.number = index + 1;
  if (index >= combinations_.size()) {
    const NamedBatch& batch = scenario_.batches[index - combinations_.size()];
    made.label = batch.name;
    made.at.assign(scenario_.axes.size(), -1);
    made.members = batch.members;
    return made;
  }
  made.at = unravel(combinations_[index]);
  made.members = make_members(made.at, crowds);
  if (const AxisValue* threads = value_of(AxisKind::kThreads, made.at))
    made.conditions.threads = threads->number;
  if (const AxisValue* isa = value_of(AxisKind::kIsa, made.at))
    made.conditions.isa = static_cast<Isa>(isa->number);
  for (size_t i = 0; i < made.at.size(); ++i) {
    const Axis& axis = scenario_.axes[i];
    if (made.members.size() == 1 && is_about_neighbours(axis.kind)) made.at[i] = -1;
    if (made.at[i] < 0 || (axis.kind == AxisKind::kProbe && axis.values.size() == 1)) continue;
    made.label += fmt::format("{}{} {}", made.label.empty() ? "" : ", ", name_of(axis.kind),
                              axis.values[made.at[i]].text);
  }
  return made;
}

std::vector<Member> Cases::make_members(const std::vector<int>& at, const Crowds& crowds) const {
  Member probe = scenario_.probes[value_of(AxisKind::kProbe, at)->number];
  const size_t batch_size = value_of(AxisKind::kBatchSize, at)->number;
  if (batch_size == 1) return {probe};
  const AxisValue* arrival_value = value_of(AxisKind::kArrival, at);
  const int64_t arrival = arrival_value != nullptr ? arrival_value->number : 0;
  probe.request.arrival = std::max<int64_t>(arrival, 0);

  std::vector<Member> members;
  size_t prompt_tokens = probe.request.prompt.size();
  for (size_t neighbour = 1; neighbour < batch_size; ++neighbour) {
    Request request{neighbour_prompt(at, crowds, neighbour), 0, probe.request.sampling};
    request.arrival = std::max<int64_t>(-arrival, 0);
    if (value_of(AxisKind::kNeighbours, at)->text != name_of(Neighbours::kCopies))
      request.sampling.seed += neighbour;
    prompt_tokens += request.prompt.size();
    members.push_back({fmt::format("neighbour {}", neighbour), std::move(request)});
  }
  // The neighbours stay for as long as the probe does, even if its prompt has to wait for theirs.
  const int64_t steps =
      static_cast<int64_t>(probe.request.max_tokens + (prompt_tokens - 1) / step_tokens_) + arrival;
  for (Member& member : members) {
    const size_t room = max_positions_ + 1 - member.request.prompt.size();
    member.request.max_tokens = std::min<size_t>(std::max<int64_t>(steps, 1), room);
  }
  const size_t ahead = requests_ahead(*value_of(AxisKind::kPosition, at), batch_size);
  members.insert(members.begin() + static_cast<ptrdiff_t>(ahead), std::move(probe));
  return members;
}

// A neighbour's tokens follow from its number and the draw alone, so that a case differs from the next one
// only in the axis that changed.
std::vector<Token> Cases::neighbour_prompt(const std::vector<int>& at, const Crowds& crowds,
                                           size_t neighbour) const {
  const size_t probe = value_of(AxisKind::kProbe, at)->number;
  const std::vector<Token>& own = scenario_.probes[probe].request.prompt;
  const AxisValue* draw = value_of(AxisKind::kDraw, at);
  const Random random =
      Random(scenario_.seed).fork("neighbours").fork(draw != nullptr ? draw->number : 1).fork(neighbour);

  size_t length = own.size();
  if (const AxisValue* value = value_of(AxisKind::kNeighbourLength, at)) {
    if (!value->named) length = value->number;
    if (value->text == "mixed")
      length = 1 + random.fork("length").below(0, std::min(2 * own.size(), max_positions_));
  }
  const auto kind = static_cast<Neighbours>(value_of(AxisKind::kNeighbours, at)->number);
  const bool crowding = kind == Neighbours::kCrowding && !crowds.empty();
  std::vector<Token> prompt =
      random_tokens(random.fork(name_of(kind)), length, crowding ? crowds[probe].size() : scenario_.vocab);
  for (size_t i = 0; i < length; ++i) {
    if (kind == Neighbours::kCopies) prompt[i] = own[i % own.size()];
    if (crowding) prompt[i] = crowds[probe][prompt[i]];
  }
  return prompt;
}

}  // namespace cobatch
