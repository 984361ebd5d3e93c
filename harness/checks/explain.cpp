#include "harness/checks/explain.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/base/text.h"
#include "engine/numerics/math.h"
#include "engine/routing/gate.h"
#include "harness/checks/outside.h"
#include "harness/targets/inspector.h"

namespace cobatch {
namespace {

// The probe alone, and in the batch.
struct Sides {
  Inspection alone;
  Inspection batched;
};

std::string describe_token(size_t position, const Member& member) {
  const std::vector<Token>& prompt = member.request.prompt;
  if (position >= prompt.size()) return fmt::format("answer token {}", position - prompt.size());
  return fmt::format("prompt token {} (id {})", position, prompt[position]);
}

// `own` is the member whose view this is.
std::string describe_holders(std::span<const Holder> holders, std::span<const Member> members, size_t own) {
  constexpr size_t kShown = 3;
  constexpr size_t kPadding = SIZE_MAX;
  std::map<size_t, std::vector<size_t>> by_member;
  for (const Holder& holder : holders)
    by_member[holder.padding ? kPadding : holder.member].push_back(holder.position);
  std::vector<std::pair<size_t, std::vector<size_t>>> owners(by_member.begin(), by_member.end());
  std::ranges::stable_sort(owners, std::greater(), [](const auto& owner) { return owner.second.size(); });

  std::vector<std::string> parts;
  for (const auto& [member, positions] : std::span(owners).first(std::min(kShown, owners.size()))) {
    const std::string name = member == kPadding ? "padding"
                             : member == own    ? "the probe itself"
                                                : members[member].name;
    parts.push_back(member == kPadding || positions.size() > kShown
                        ? fmt::format("{} ({})", name, counted(positions.size(), "token"))
                        : fmt::format("{} (token{} {})", name, positions.size() > 1 ? "s" : "",
                                      fmt::join(positions, ", ")));
  }
  if (owners.size() > kShown) parts.push_back(counted(owners.size() - kShown, "other request"));
  return parts.empty() ? "no token of this step" : join_words(parts);
}

std::string describe_pool(const SlotPool& pool) {
  if (pool.slots == kUnlimited) return "no limit";
  return fmt::format("{} for {}", counted(pool.slots, "slot"), counted(pool.tokens, "token"));
}

std::optional<Note> explain_slots(const Sides& sides, const Case& batch, size_t member, Budget budget) {
  std::optional<Note> prevented;
  for (size_t rank = 0; rank < std::min(sides.alone.claims.size(), sides.batched.claims.size()); ++rank) {
    const Claim& alone = sides.alone.claims[rank];
    const Claim& batched = sides.batched.claims[rank];
    if (budget == Budget::kRank && alone.bid.granted() != batched.bid.granted()) {
      const bool lost = alone.bid.granted();
      return Note{"capacity",
                  fmt::format("the rank of expert {} was full {}, with {} from each of its experts",
                              alone.bid.expert, lost ? "only in this case" : "only in the baseline",
                              describe_pool((lost ? sides.batched : sides.alone).pool))};
    }
    if (alone.bid.granted() && batched.bid.state == Bid::State::kRefused) {
      return Note{"capacity",
                  fmt::format("expert {} was full: {}, held by {}. Alone, with {}, the token got one",
                              batched.bid.expert, describe_pool(sides.batched.pool),
                              describe_holders(batched.holders, batch.members, member),
                              describe_pool(sides.alone.pool))};
    }
    if (!prevented && batched.bid.granted() && alone.bid.state == Bid::State::kRefused) {
      prevented = {"capacity", fmt::format("the {} prevented a drop. Alone, expert {} was full: {}, "
                                           "held by {}. In the batch it had {}",
                                           batch.members.size() > 1 ? "neighbours" : "case", alone.bid.expert,
                                           describe_pool(sides.alone.pool),
                                           describe_holders(alone.holders, batch.members, 0),
                                           describe_pool(sides.batched.pool))};
    }
  }
  return prevented;
}

std::string describe_shape(const Inspection& side, std::string_view op) {
  std::string shape =
      fmt::format("{} of {}", counted(side.step_rows, "row"), counted(side.step_requests, "request"));
  if (op == "logits" || op == "final_norm") return fmt::format("{} ({} sampled)", shape, side.sampled_rows);
  if (!op.starts_with("expert_")) return shape;
  std::vector<size_t> rows;
  for (const Claim& claim : side.claims) {
    if (claim.bid.granted()) rows.push_back(claim.rows);
  }
  return fmt::format("{} (its experts had {})", shape, fmt::join(rows, ", "));
}

std::optional<Note> explain_size(std::span<const float> alone, std::span<const float> batched) {
  if (alone.empty() || alone.size() != batched.size()) return std::nullopt;
  size_t count = 0;
  size_t worst = 0;
  const auto gap = [&](size_t i) {
    return is_finite(batched[i]) ? std::abs(alone[i] - batched[i]) : math::kInfinity;
  };
  for (size_t i = 0; i < alone.size(); ++i) {
    if (bits_of(alone[i]) == bits_of(batched[i])) continue;
    if (count++ == 0 || gap(i) > gap(worst)) worst = i;
  }
  const int64_t ulps = std::abs(int64_t{descending_key(alone[worst])} - descending_key(batched[worst]));
  return Note{"size", fmt::format("{} of {} values differ, by up to {:.2g} ({} ulp): {} against {}", count,
                                  alone.size(), gap(worst), ulps, alone[worst], batched[worst])};
}

// Only tokens before `end` have the same context on both sides.
std::optional<Note> explain_choice(const Sides& sides, const Member& member, size_t end) {
  for (const auto& [place, alone] : sides.alone.choices) {
    const auto batched = sides.batched.choices.find(place);
    if (place.first >= end || batched == sides.batched.choices.end() ||
        batched->second.experts == alone.experts)
      continue;
    std::vector<uint32_t> lost;
    std::vector<uint32_t> won;
    std::ranges::set_difference(alone.experts, batched->second.experts, std::back_inserter(lost));
    std::ranges::set_difference(batched->second.experts, alone.experts, std::back_inserter(won));
    const std::vector<float>& logits = batched->second.logits;
    return Note{"experts",
                fmt::format("at {}, layer {}, expert {} replaces expert {}. Its router logit trailed by "
                            "{:.2g} alone, and leads by {:.2g}",
                            describe_token(place.first, member), place.second, won[0], lost[0],
                            alone.logits[lost[0]] - alone.logits[won[0]], logits[won[0]] - logits[lost[0]])};
  }
  if (sides.alone.choices.empty()) return std::nullopt;
  return Note{"experts", "no choice changed"};
}

Note explain_answers(const Finding& finding, const Sides* sides) {
  const size_t index = parting_index(finding.expected_answer, finding.answer);
  if (index >= std::min(finding.answer.size(), finding.expected_answer.size())) {
    if (finding.depth == Depth::kTokens)
      return {"answer", fmt::format("one of the two ends after {}", counted(index, "token"))};
    return {"answer", finding.depth == Depth::kLogits ? "the same tokens, from different logits"
                                                      : "the same tokens and logits"};
  }
  std::string text = fmt::format("parts at token {}: id {} becomes {}", index, finding.expected_answer[index],
                                 finding.answer[index]);
  if (sides != nullptr) {
    text += fmt::format(". The winner led by {:.2g} alone, and by {:.2g} in the batch",
                        sides->alone.samples[index].margin, sides->batched.samples[index].margin);
  }
  return {"answer", text};
}

std::string_view reason_for(Cause cause) {
  switch (cause) {
    case Cause::kBiasUpdate:
      return "earlier traffic moved the router's bias. Nothing was dropped, and the requests need not even "
             "share a step";
    case Cause::kRandomness:
      return "the router's random draws follow a token's step and place in the batch";
    case Cause::kMixing:
      return "an expert's input is a blend of the whole batch's tokens";
    case Cause::kLookahead:
      return "routing looks at later tokens of the same step, and the neighbours changed where the prompt "
             "was cut or padded";
    case Cause::kCache:
      return "the keys and values that attention reads are not those that this request computes alone";
    case Cause::kCombine:
      return "every expert's output is identical, but each rank adds up its own experts first, so the order "
             "of "
             "additions follows where they lie";
    case Cause::kSampler:
      return "the logits are identical, yet another token was chosen";
    default:
      return {};
  }
}

Finding start_finding(const Difference& difference, const Case& batch, const Target& target) {
  Finding finding;
  finding.case_number = batch.number;
  finding.case_label = batch.label;
  finding.probe = batch.members[difference.member].name;
  finding.depth = difference.depth;
  finding.position = difference.first.position;
  finding.point = target.points()[difference.first.point];
  finding.notes.push_back(
      {"first", describe(difference.first, batch.members[difference.member], target.points())});
  return finding;
}

// Completes a finding from two traces of an outside engine.
void add_readings(const Trace& alone, const Trace& other, const Member& member, Finding& finding) {
  if (alone.sparse) {
    const size_t index = finding.position + 1 - alone.prompt_length;
    finding.notes[0].text =
        finding.point.op == "logits"
            ? fmt::format("the logprobs of token {} in the answer to '{}'", index, member.name)
            : fmt::format("the answer to '{}'", member.name);
  }
  if (!alone.text) {
    finding.expected_answer = alone.answer;
    finding.answer = other.answer;
  }
  std::ranges::copy(compare_readings(alone, other, member), std::back_inserter(finding.notes));
}

std::string_view outside_reason_for(Cause cause) {
  switch (cause) {
    case Cause::kBatch:
      return "the other requests are enough to bring a difference";
    case Cause::kCache:
      return "a cached prefix is enough to bring a difference, with the requests sent one after another";
    case Cause::kSchedule:
      return "with no other request, it is enough to put the probe's tokens into other steps";
    default:
      return "no one of the case's disturbances brought a difference by itself";
  }
}

}  // namespace

std::string describe(Location location, const Member& member, std::span<const Point> points) {
  const Point& point = points[location.point];
  return fmt::format("{} of '{}', {}op {}", describe_token(location.position, member), member.name,
                     point.layer ? fmt::format("layer {}, ", *point.layer) : "", point.op);
}

Finding explain(const Blame& blame, const Case& batch, std::span<const Member> probes) {
  const Difference& difference = blame.difference;
  const Member& member = batch.members[difference.member];
  Finding finding = start_finding(difference, batch, blame.subject->target());
  finding.cause = blame.cause;
  if (!blame.subject->changes().empty()) finding.notes[0].text += ", with " + blame.subject->changes();

  if (blame.trace) {
    const Trace& alone = blame.subject->baseline(member.probe.value());
    finding.notes.push_back({"cause", std::string(outside_reason_for(blame.cause))});
    add_readings(alone, *blame.trace, member, finding);
    if (blame.subject->target().sight() == Depth::kTensors)
      map_spread(alone, *blame.trace, blame.subject->target().points(), finding);
    return finding;
  }

  const auto& engine = dynamic_cast<const EngineTarget&>(blame.subject->target());
  Sides sides{inspect(engine, probes.subspan(member.probe.value(), 1), {}, 0, difference.first), {}};
  sides.batched = inspect(engine, blame.subject->with_guesses(batch.members), batch.conditions,
                          difference.member, difference.first, sides.alone.values);
  finding.expected_answer = sides.alone.trace.answer;
  finding.answer = sides.batched.trace.answer;
  map_spread(sides.alone.trace, sides.batched.trace, engine.points(), finding);

  const auto add = [&](const std::optional<Note>& note) {
    if (note) finding.notes.push_back(*note);
  };
  if (blame.cause == Cause::kCapacity) {
    add(explain_slots(sides, batch, difference.member, engine.settings().routing.budget));
    if (sides.batched.pool.slots != kUnlimited) {
      finding.demand = sides.batched.demand;
      finding.slots = sides.batched.pool.slots;
    }
  } else if (const std::string_view reason = reason_for(blame.cause); !reason.empty()) {
    add(Note{"cause", std::string(reason)});
  } else {
    add(Note{"shapes", fmt::format("{}, against {}", describe_shape(sides.alone, finding.point.op),
                                   describe_shape(sides.batched, finding.point.op))});
    add(explain_size(sides.alone.values, sides.batched.values));
  }
  if (!blame.last) {  // what follows from here on could be the work of the other cause
    add(Note{"also", "a difference remains without this cause"});
    return finding;
  }
  add(explain_choice(sides, member,
                     member.request.prompt.size() + parting_index(finding.expected_answer, finding.answer)));
  add(explain_answers(finding, &sides));
  return finding;
}

Finding explain(const Noise& noise, const Case& batch, const Target& target) {
  Finding finding = start_finding(noise.difference, batch, target);
  finding.notes.push_back(
      {"noise",
       target.reach().timed()
           ? "two runs of the probe alone disagree, so either other clients use the server, or it never "
             "repeats itself"
           : "two identical runs disagree, so look for a race, an atomic sum or memory that is read unset"});
  if (target.reach().kind != TargetKind::kEngine) {
    add_readings(noise.first, noise.second, batch.members[noise.difference.member], finding);
    return finding;
  }
  finding.expected_answer = noise.first.answer;
  finding.answer = noise.second.answer;
  finding.notes.push_back(explain_answers(finding, nullptr));
  return finding;
}

}  // namespace cobatch
