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

bool names_a_crowd(const AxisValue& neighbours) {
  return neighbours.text == name_of(Neighbours::kCrowding) ||
         neighbours.text == name_of(Neighbours::kOutliers);
}

}  // namespace

void clear_axis(AxisKind kind, Conditions& conditions) {
  if (kind == AxisKind::kThreads) conditions.threads.reset();
  if (kind == AxisKind::kIsa) conditions.isa.reset();
  if (kind == AxisKind::kStepTokens) conditions.step_tokens.reset();
  if (kind == AxisKind::kPageSize) conditions.page_size.reset();
  if (kind == AxisKind::kPadTo) conditions.padding.reset();
  if (kind == AxisKind::kCache) conditions.cache = CacheState::kFresh;
  if (kind == AxisKind::kPrefixCache) conditions.prefix_cache = false;
  if (kind == AxisKind::kBackend) conditions.backend.reset();
  if (kind == AxisKind::kRanks) conditions.layout.ranks.reset();
  if (kind == AxisKind::kPlacement) conditions.layout.placement.reset();
  if (kind == AxisKind::kCopies) conditions.layout.copies = conditions.layout.rebalance_every = std::nullopt;
  if (kind == AxisKind::kTensorRanks) conditions.layout.tensor_ranks.reset();
}

void clear_axis(AxisKind kind, Script& script) {
  if (kind == AxisKind::kCancel) script.cancel.reset();
  if (kind == AxisKind::kPreempt) script.preempt.clear();
  if (kind == AxisKind::kDraft) script.draft = 0;
  if (kind == AxisKind::kTeacherForced) script.teacher_forced = false;
}

bool uses_axis(AxisKind kind, const Case& batch) {
  const auto is_set_in = [&](const auto& part) {
    auto cleared = part;
    clear_axis(kind, cleared);
    return cleared != part;
  };
  return is_set_in(batch.conditions) || std::ranges::any_of(batch.members, [&](const Member& member) {
           return is_set_in(member.request.script);
         });
}

Cases::Cases(const Scenario& scenario, std::set<AxisKind> fixed, size_t max_positions)
    : scenario_(scenario), fixed_(std::move(fixed)), max_positions_(max_positions) {
  size_t count = scenario.axes.empty() ? 0 : 1;
  for (const Axis& axis : scenario.axes) count *= axis.values.size();
  for (uint32_t combination = 0; combination < count; ++combination) {
    if (is_distinct(unravel(combination))) combinations_.push_back(combination);
  }
  for (const EngineSpec& engine : scenario.engines) {
    if (engine.model) max_positions_ = std::min(max_positions_, engine.model->config.max_positions);
    step_tokens_ = std::min(step_tokens_, engine.settings.step_tokens);
  }
}

bool Cases::need_crowds() const {
  return std::ranges::any_of(scenario_.axes, [](const Axis& axis) {
    return axis.kind == AxisKind::kNeighbours && std::ranges::any_of(axis.values, names_a_crowd);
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
  const int value = axis == scenario_.axes.end() ? -1 : at[axis - scenario_.axes.begin()];
  return value < 0 ? nullptr : &axis->values[value];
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
    made.conditions = batch.conditions;
    made.batch_size = batch.members.size();
    return made;
  }
  made.at = unravel(combinations_[index]);
  for (size_t i = 0; i < made.at.size(); ++i) {
    if (made.at[i] == 0 && fixed_.contains(scenario_.axes[i].kind)) made.at[i] = -1;
  }
  made.members = make_members(made.at, crowds);
  made.batch_size = made.members.size();
  made.needs_crowds = made.batch_size > 1 && names_a_crowd(*value_of(AxisKind::kNeighbours, made.at));
  made.conditions = make_conditions(made.at);
  warm_up(made.at, made);
  for (size_t i = 0; i < made.at.size(); ++i) {
    const Axis& axis = scenario_.axes[i];
    if (made.batch_size == 1 && is_about_neighbours(axis.kind)) made.at[i] = -1;
    if (made.at[i] < 0 || (axis.kind == AxisKind::kProbe && axis.values.size() == 1)) continue;
    const std::string& value = axis.values[made.at[i]].text;
    if (!made.label.empty()) made.label += ", ";
    made.label += axis.kind == AxisKind::kProbe ? value : fmt::format("{} {}", name_of(axis.kind), value);
  }
  return made;
}

// 0 for an axis that is absent or has a named value.
int64_t Cases::number_of(AxisKind kind, const std::vector<int>& at) const {
  const AxisValue* value = value_of(kind, at);
  return value == nullptr || value->named ? 0 : value->number;
}

Conditions Cases::make_conditions(const std::vector<int>& at) const {
  Conditions conditions;
  if (const AxisValue* value = value_of(AxisKind::kThreads, at)) conditions.threads = value->number;
  if (const AxisValue* value = value_of(AxisKind::kIsa, at)) conditions.isa = static_cast<Isa>(value->number);
  if (const AxisValue* value = value_of(AxisKind::kBackend, at))
    conditions.backend = static_cast<Backend>(value->number);
  if (const AxisValue* value = value_of(AxisKind::kStepTokens, at)) conditions.step_tokens = value->number;
  if (const AxisValue* value = value_of(AxisKind::kPageSize, at)) conditions.page_size = value->number;
  if (const AxisValue* value = value_of(AxisKind::kCache, at))
    conditions.cache = static_cast<CacheState>(value->number);
  if (const AxisValue* value = value_of(AxisKind::kPadTo, at))
    conditions.padding = padding_rule(value->text, value->number);
  if (const AxisValue* value = value_of(AxisKind::kPrefixCache, at))
    conditions.prefix_cache = value->text != "off";
  RankChoice& layout = conditions.layout;
  if (const AxisValue* value = value_of(AxisKind::kRanks, at)) layout.ranks = value->number;
  if (const AxisValue* value = value_of(AxisKind::kPlacement, at))
    layout.placement = static_cast<ExpertPlacement>(value->number);
  if (const AxisValue* value = value_of(AxisKind::kCopies, at)) layout.copies = value->number;
  if (const AxisValue* value = value_of(AxisKind::kTensorRanks, at)) layout.tensor_ranks = value->number;
  return conditions;
}

Member Cases::make_probe(const std::vector<int>& at) const {
  Member probe = scenario_.probes[value_of(AxisKind::kProbe, at)->number];
  Script& script = probe.request.script;
  if (number_of(AxisKind::kBatchSize, at) > 1)
    script.arrival = std::max<int64_t>(number_of(AxisKind::kArrival, at), 0);
  if (const int64_t steps = number_of(AxisKind::kPreempt, at); steps > 0)
    script.preempt = {script.arrival + steps};
  script.draft = number_of(AxisKind::kDraft, at);
  script.teacher_forced = number_of(AxisKind::kTeacherForced, at) != 0;
  return probe;
}

// Puts a request with the start of the probe's prompt before all others, which wait until it is done.
void Cases::warm_up(const std::vector<int>& at, Case& made) const {
  const AxisValue* value = value_of(AxisKind::kPrefixCache, at);
  if (value == nullptr || (value->named && value->text != "warm")) return;
  std::vector<Token> prompt = scenario_.probes[value_of(AxisKind::kProbe, at)->number].request.prompt;
  if (!value->named) prompt.resize(std::min<size_t>(prompt.size(), value->number));
  const size_t steps = ceil_div(prompt.size(), made.conditions.step_tokens.value_or(step_tokens_));
  for (Member& member : made.members) member.request.script.delay(steps);
  made.members.push_back({"the warm-up", {std::move(prompt)}});
}

std::vector<Member> Cases::make_members(const std::vector<int>& at, const Crowds& crowds) const {
  Member probe = make_probe(at);
  const size_t batch_size = number_of(AxisKind::kBatchSize, at);
  if (batch_size == 1) return {probe};
  const int64_t arrival = number_of(AxisKind::kArrival, at);
  const int64_t cancel = number_of(AxisKind::kCancel, at);
  const auto kind = static_cast<Neighbours>(value_of(AxisKind::kNeighbours, at)->number);

  std::vector<Member> members;
  size_t prompt_tokens = probe.request.prompt.size();
  for (size_t neighbour = 1; neighbour < batch_size; ++neighbour) {
    Request request{neighbour_prompt(at, crowds, neighbour), 0, probe.request.sampling};
    request.script.arrival = std::max<int64_t>(-arrival, 0);
    if (cancel > 0 && neighbour % 2 == 1) request.script.cancel = probe.request.script.arrival + cancel;
    if (kind != Neighbours::kCopies) request.sampling.seed = request.sampling.seed.value_or(0) + neighbour;
    if (kind == Neighbours::kSampling)
      request.sampling = random_sampling(Random(scenario_.seed).fork(neighbour), neighbour % 2 == 0);
    prompt_tokens += request.prompt.size();
    members.push_back({fmt::format("neighbour {}", neighbour), std::move(request)});
  }
  // The neighbours stay for as long as the probe does, even if its prompt has to wait for theirs.
  const size_t waiting = (prompt_tokens - 1) / make_conditions(at).step_tokens.value_or(step_tokens_);
  const int64_t steps = static_cast<int64_t>(probe.request.max_tokens + waiting) + arrival;
  for (Member& member : members) {
    const size_t room = max_positions_ + 1 - std::min(max_positions_, member.request.prompt.size());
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
  std::span<const Token> picked;
  if (kind == Neighbours::kCrowding && !crowds.crowding.empty()) picked = crowds.crowding[probe];
  if (kind == Neighbours::kOutliers) picked = crowds.outliers;
  if (kind == Neighbours::kTies) picked = std::span(own).first(1);
  std::vector<Token> prompt =
      random_tokens(random.fork(name_of(kind)), length, picked.empty() ? scenario_.vocab : picked.size());
  const size_t shared = kind == Neighbours::kCopies         ? length
                        : kind == Neighbours::kSharedPrefix ? std::min(length, own.size()) - 1
                                                            : 0;
  for (size_t i = 0; i < length; ++i) {
    if (i < shared) prompt[i] = own[i % own.size()];
    if (!picked.empty()) prompt[i] = picked[prompt[i]];
  }
  return prompt;
}

}  // namespace cobatch
