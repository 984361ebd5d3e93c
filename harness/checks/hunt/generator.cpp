#include "harness/checks/hunt/generator.h"

#include <algorithm>
#include <bit>

#include "harness/scenario/prompts.h"

namespace cobatch {
namespace {

class Generator {
 public:
  Generator(const Bounds& bounds, size_t reach, Random random)
      : bounds_(bounds), reach_(reach), random_(random) {}

  // One step of exactly this many rows.
  Workload with_rows(size_t rows) {
    Workload workload;
    while (rows > 0) {
      const size_t length = std::min(rows, scaled(1, 96));
      workload.items.push_back({request(length, between(1, 2))});
      rows -= length;
    }
    return workload;
  }

  // This many requests side by side, in prefill and in decode.
  Workload with_requests(size_t count) {
    Workload workload;
    while (workload.items.size() < count)
      workload.items.push_back({request(count > 64 ? 1 : between(1, 3), count > 64 ? 2 : 4)});
    return workload;
  }

  // The same token over and over: its experts get exactly this many rows, and all scores tie.
  Workload with_expert_rows(size_t rows) {
    Workload workload = with_rows(rows);
    const auto token = static_cast<Token>(between(0, bounds_.vocab - 1));
    for (Workload::Item& item : workload.items) std::ranges::fill(item.request.prompt, token);
    return workload;
  }

  // A prompt of this length, whose decode others join.
  Workload with_length(size_t length) {
    Workload workload{{{request(length, between(3, 8))}}, {}};
    for (size_t others = between(1, 6); others > 0; --others) {
      Request other = request(one_in(4) ? scaled(1, reach_) : scaled(1, 16), between(1, 8));
      other.script.arrival = between(0, 3);
      workload.items.insert(one_in(2) ? workload.items.begin() : workload.items.end(), {other});
    }
    if (one_in(2)) script(workload, any_event());
    vary_machine(workload);
    return workload;
  }

  Workload with_events(std::initializer_list<Event> events, bool small) {
    Workload workload;
    const size_t longest = small ? 6 : one_in(8) ? reach_ : 64;
    for (size_t count = small ? between(4, 32) : scaled(2, longest > 64 ? 4 : 16); count > 0; --count) {
      workload.items.push_back({request(scaled(1, longest), between(1, small ? 5 : 20))});
    }
    if (small) workload.conditions.page_size = between(1, 3);
    for (const Event event : events) script(workload, event);
    vary_machine(workload);
    return workload;
  }

  Event any_event() { return static_cast<Event>(between(0, Events::kCount - 1)); }
  size_t between(size_t least, size_t most) { return least + random_.below(draws_++, most - least + 1); }

  // Each doubling is about equally likely.
  size_t scaled(size_t least, size_t most) {
    const size_t top = std::min(most, size_t{1} << between(std::bit_width(least), std::bit_width(most)));
    return between(std::max(least, top / 2), std::max(least, top));
  }

 private:
  bool one_in(size_t count) { return between(1, count) == 1; }

  Request request(size_t length, size_t max_tokens) {
    length = std::min(length, bounds_.max_positions);
    Request made{random_tokens(random_.fork(draws_++), length, bounds_.vocab),
                 std::min(max_tokens, bounds_.max_positions + 1 - length)};
    if (one_in(2)) made.sampling = random_sampling(random_.fork(draws_++), !one_in(4));
    return made;
  }

  // Every request starts as the first one does, up to or just beside the edge of a page.
  void share_prefixes(Workload& workload) {
    workload.conditions.prefix_cache = true;
    if (!workload.conditions.page_size) workload.conditions.page_size = scaled(1, 32);
    const size_t page = *workload.conditions.page_size;
    Request& first = workload.items[0].request;
    if (first.prompt.size() < 3 * page) first = {request(3 * page + between(0, 2), first.max_tokens)};
    const std::vector<Token> common = first.prompt;
    for (Workload::Item& item : std::span(workload.items).subspan(1)) {
      const size_t shared = std::clamp<size_t>(
          page * between(1, std::max<size_t>(1, common.size() / page)) + between(0, 2) - 1, 1, common.size());
      Request sharer = request(shared + scaled(1, 8) - 1, item.request.max_tokens);
      std::copy_n(common.begin(), shared, sharer.prompt.begin());
      sharer.script = item.request.script;
      sharer.script.delay(between(1, 4));
      item.request = sharer;
    }
  }

  // Makes an event likely.
  void script(Workload& workload, Event event) {
    Conditions& conditions = workload.conditions;
    if (event == Event::kCut)
      conditions.step_tokens =
          scaled(std::max<size_t>(1, workload.tokens() / 64), std::max<size_t>(2, workload.tokens() / 2));
    if (event == Event::kCacheHit) share_prefixes(workload);
    if (event == Event::kPadded) conditions.padding = {static_cast<PadTo>(between(0, 2))};
    if (event == Event::kPadded && conditions.padding->kind == PadTo::kMultiple)
      conditions.padding->multiple = size_t{2} << between(0, 5);
    if (event == Event::kScattered) conditions.cache = CacheState::kFragmented;
    for (Workload::Item& item : workload.items) {
      if (one_in(2)) continue;
      Script& script = item.request.script;
      const size_t later = script.arrival + between(1, item.request.max_tokens);
      if (event == Event::kPreempted) script.preempt.push_back(later);
      if (event == Event::kCancelled) script.cancel = later;
      if (event == Event::kDraftRejected) script.draft = scaled(1, 20);
      if (event == Event::kDraftAccepted) script.teacher_forced = true;
      if (event == Event::kJoined) script.delay(between(1, 6));
    }
  }

  void vary_machine(Workload& workload) {
    Conditions& conditions = workload.conditions;
    if (conditions.cache == CacheState::kFresh && one_in(3)) conditions.cache = CacheState::kPoisoned;
    if (!conditions.page_size && one_in(3)) conditions.page_size = scaled(1, 64);
    // Threads and the scalar kernels are slow on small work, so they are kept rare.
    if (one_in(workload.tokens() > 256 ? 8 : 64)) conditions.threads = between(2, 3);
    if (workload.tokens() < 64 && one_in(32))
      conditions.isa = bounds_.isas[between(0, bounds_.isas.size() - 1)];
    RankChoice& layout = conditions.layout;
    if (bounds_.tensor_ranks && one_in(8)) layout.tensor_ranks = scaled(2, 8);
    if (!bounds_.expert_ranks || !one_in(4)) return;
    layout.ranks = scaled(2, 12);
    if (one_in(2)) layout.placement = one_in(2) ? ExpertPlacement::kRoundRobin : ExpertPlacement::kShuffled;
    if (one_in(2)) {
      layout.copies = scaled(1, 8);
      layout.rebalance_every = between(1, 3);
    }
  }

  const Bounds& bounds_;
  size_t reach_;
  Random random_;
  uint64_t draws_ = 0;
};

}  // namespace

std::vector<Workload> generate_round(const Terrain& terrain, const Bounds& bounds, Random random,
                                     bool small) {
  Generator generator(bounds, terrain.reach(), random);
  std::vector<Workload> round;
  // A goal that the engine cannot meet must not block the rest, so some are taken at random.
  const auto aim = [&](const std::vector<size_t>& open, size_t count, Workload (Generator::*make)(size_t)) {
    for (size_t i = 0; i < std::min(count, open.size()) && !small; ++i) {
      round.push_back((generator.*make)(open[i + 1 < count ? i : generator.between(0, open.size() - 1)]));
    }
  };
  aim(terrain.open_step_rows(), 6, &Generator::with_rows);
  aim(terrain.open_step_requests(), 2, &Generator::with_requests);
  aim(terrain.open_expert_rows(), 2, &Generator::with_expert_rows);
  aim(terrain.open_lengths(), 2, &Generator::with_length);
  if (const auto pairs = terrain.open_pairs(); !pairs.empty()) {
    const auto [first, second] = pairs[generator.between(0, pairs.size() - 1)];
    round.push_back(generator.with_events({first, second}, small));
  }
  if (!small) round.push_back(generator.with_length(generator.scaled(1, terrain.reach())));
  if (!small && generator.between(0, 3) == 0) round.push_back(generator.with_length(terrain.reach()));
  for (size_t i = 0; i < (small ? 64 : 6); ++i)
    round.push_back(
        generator.with_events({generator.any_event(), generator.any_event(), generator.any_event()}, small));
  std::ranges::stable_sort(round, {}, &Workload::tokens);
  return round;
}

}  // namespace cobatch
