#include "harness/checks/outside.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/record/json.h"

namespace cobatch {
namespace {

// Two steps of bf16 at a logit of 16.
constexpr double kNearTie = 0.25;

constexpr std::array kScheduleAxes{AxisKind::kStepTokens, AxisKind::kPreempt, AxisKind::kDraft,
                                   AxisKind::kTeacherForced};

// The disturbances of a case, each as a case of its own.
std::vector<std::pair<Cause, Case>> take_apart(const Case& batch, size_t member) {
  std::vector<std::pair<Cause, Case>> parts;
  Case plain = batch;
  for (const AxisKind kind : kScheduleAxes) {
    clear_axis(kind, plain.conditions);
    for (Member& other : plain.members) clear_axis(kind, other.request.script);
  }
  if (batch.batch_size > 1) {
    Case& together = parts.emplace_back(Cause::kBatch, plain).second;
    together.members.resize(batch.batch_size);  // less a warm-up
    together.conditions.prefix_cache = false;
  }
  if (batch.conditions.prefix_cache) {
    Case& in_turn = parts.emplace_back(Cause::kCache, plain).second;
    std::ranges::stable_sort(in_turn.members, {},
                             [](const Member& other) { return other.request.script.arrival; });
    size_t step = 0;
    for (Member& other : in_turn.members)
      other.request.script = {std::exchange(step, step + other.request.max_tokens)};
  }
  if (std::ranges::any_of(kScheduleAxes, [&](AxisKind kind) { return uses_axis(kind, batch); })) {
    Case& alone = parts.emplace_back(Cause::kSchedule, batch).second;
    alone.members = {batch.members[member]};
    alone.conditions.prefix_cache = false;
  }
  return parts;
}

std::optional<double> score_of(const Reading& reading, const std::string& token) {
  const auto found = std::ranges::find(reading.top, token, &Reading::Candidate::token);
  return found != reading.top.end() ? found->score : reading.token == token ? reading.score : std::nullopt;
}

std::optional<Note> describe_movement(std::span<const Reading> alone, std::span<const Reading> other,
                                      std::string_view scores) {
  double largest = 0;
  size_t moved = 0;
  for (size_t i = 0; i < alone.size(); ++i) {
    double gap =
        alone[i].score
            ? std::abs(score_of(other[i], alone[i].token).value_or(*alone[i].score) - *alone[i].score)
            : 0;
    for (const Reading::Candidate& candidate : alone[i].top)
      gap = std::max(
          gap, std::abs(score_of(other[i], candidate.token).value_or(candidate.score) - candidate.score));
    largest = std::max(largest, gap);
    moved += gap > 0 ? 1 : 0;
  }
  if (moved == 0) return std::nullopt;
  return Note{"size", fmt::format("the top {} move at {} of {} tokens, by up to {:.2g}", scores, moved,
                                  alone.size(), largest)};
}

std::string describe_tie(const Reading& alone, const std::string& rival, const Member& member) {
  if (member.request.sampling.temperature > 0)
    return ". The probe samples with a fixed seed, so no lead decides this";
  if (alone.top.empty()) return ". Without logprobs, it is unknown whether that was a near tie";
  const std::optional<double> rival_score = score_of(alone, rival);
  const double lead = score_of(alone, alone.token).value_or(alone.top[0].score) -
                      rival_score.value_or(alone.top.back().score);
  if (rival_score)
    return fmt::format(". Alone it led by {:.2g}: {} near tie", lead, lead <= kNearTie ? "a" : "no");
  return fmt::format(". Alone it led by at least {:.2g}, as the other was not in the top {}{}", lead,
                     alone.top.size(), lead > kNearTie ? ": no near tie" : "");
}

std::string describe_texts(const Trace& alone, const Trace& other) {
  const auto excerpt = [&](const std::string& text) {
    constexpr size_t kBefore = 20;
    size_t start = std::ranges::mismatch(*alone.text, *other.text).in1 - alone.text->begin();
    start -= std::min(start, kBefore);
    while (start > 0 && (text[start] & 0xC0) == 0x80) --start;
    return compact_json(fmt::format("{:.60}", text.substr(start)));
  };
  return fmt::format("the text parts at character {}: {} becomes {}",
                     parting_index(alone.answer, other.answer), excerpt(*alone.text), excerpt(*other.text));
}

}  // namespace

std::vector<Blame> diagnose_from_outside(Subject& subject, const Case& batch, const Difference& difference,
                                         const Trace& trace) {
  const std::vector<std::pair<Cause, Case>> parts = take_apart(batch, difference.member);
  const auto seen = std::make_shared<const Trace>(trace);
  std::vector<Blame> blames;
  for (const auto& [cause, part] : parts) {
    if (parts.size() == 1 || !subject.differences(part.members, subject.run(part)).empty())
      blames.push_back({cause, &subject, difference, true, seen});
  }
  if (blames.empty()) blames.push_back({Cause::kUnknown, &subject, difference, true, seen});
  for (Blame& blame : blames) blame.last = blames.size() == 1;
  return blames;
}

std::vector<Note> compare_readings(const Trace& alone, const Trace& other, const Member& member) {
  const size_t both = std::min(alone.readings.size(), other.readings.size());
  size_t index = 0;  // a reading without a name was left out by the server
  while (index < both && (alone.readings[index].token == other.readings[index].token ||
                          alone.readings[index].token.empty() || other.readings[index].token.empty()))
    ++index;
  std::vector<Note> notes;
  const auto same_inputs = std::span(alone.readings).first(std::min(index + 1, both));
  if (const auto note = describe_movement(same_inputs, other.readings, alone.sparse ? "logprobs" : "logits"))
    notes.push_back(*note);
  if (index < both) {
    const std::string& rival = other.readings[index].token;
    notes.push_back({"answer", fmt::format("parts at token {}: {:.60} becomes {:.60}{}", index,
                                           alone.readings[index].token, rival,
                                           describe_tie(alone.readings[index], rival, member))});
  } else {
    notes.push_back({"answer", alone.text != other.text ? describe_texts(alone, other) : "the same tokens"});
  }
  return notes;
}

std::vector<std::string> name_deciding_axes(const Result& result) {
  const std::array<std::string_view, 4> kChanged{
      "nothing changes", "tensors change",
      result.target == TargetKind::kServer ? "logprobs change" : "logits change", "tokens change"};
  std::vector<std::string> sentences;
  for (size_t axis = 0; axis < result.axes.size(); ++axis) {
    std::map<int, Depth> deepest;  // by value
    for (const CaseRow& row : result.cases) {
      if (!row.skipped && row.at[axis] >= 0)
        deepest[row.at[axis]] = std::max(deepest[row.at[axis]], row.depth);
    }
    std::map<Depth, std::vector<std::string>> values;
    for (const auto& [value, depth] : deepest) values[depth].push_back(result.axes[axis].values[value]);
    const bool calm = values.contains(Depth::kNone);
    const bool sizes = result.axes[axis].name == name_of(AxisKind::kBatchSize) && deepest.size() > 1;
    if (values.size() == (calm ? 1 : 0) || (!calm && !sizes)) continue;
    std::vector<std::string> parts;
    parts.reserve(values.size());
    for (const auto& [depth, names] : values)
      parts.push_back(fmt::format("{} at {}", kChanged[static_cast<size_t>(depth)], fmt::join(names, ", ")));
    sentences.push_back(fmt::format("{}: {}", result.axes[axis].name, fmt::join(parts, "; ")));
  }
  return sentences;
}

}  // namespace cobatch
