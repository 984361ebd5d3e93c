#include "harness/checks/hunt/shrink.h"

#include <algorithm>
#include <bit>

namespace cobatch {
namespace {

class Shrinker {
 public:
  Shrinker(Workload workload, size_t longest, FunctionRef<bool(const Workload&)> fails)
      : best_(std::move(workload)), longest_(longest), fails_(fails) {}

  Workload run() {
    for (Workload before; before != best_;) {
      before = best_;
      drop_conditions();
      drop_requests();
      for (size_t item = 0; item < best_.items.size(); ++item) simplify(item);
    }
    return best_;
  }

 private:
  static bool is_sound(const Workload::Item& item) {
    const Script& script = item.request.script;
    return (item.watched || !script.needs_guesses()) && (!script.cancel || *script.cancel > script.arrival);
  }

  bool attempt(FunctionRef<void(Workload&)> change) {
    Workload candidate = best_;
    change(candidate);
    const bool valid = std::ranges::any_of(candidate.items, &Workload::Item::watched) &&
                       std::ranges::all_of(candidate.items, is_sound) &&
                       std::ranges::all_of(candidate.items, [&](const auto& item) {
                         return item.request.positions() <= longest_;
                       });
    if (candidate == best_ || !valid || !fails_(candidate)) return false;
    best_ = std::move(candidate);
    return true;
  }

  // Tries `least` first, then closes in by halves.
  void lower(size_t value, size_t least, FunctionRef<void(Workload&, size_t)> set) {
    if (value <= least || attempt([&](Workload& workload) { set(workload, least); })) return;
    for (size_t step = std::bit_floor(value - least); step > 0; step /= 2) {
      if (value > least + step && attempt([&](Workload& workload) { set(workload, value - step); }))
        value -= step;
    }
  }

  void drop_conditions() {
    attempt([](Workload& workload) { workload.conditions.threads.reset(); });
    attempt([](Workload& workload) { workload.conditions.isa.reset(); });
    attempt([](Workload& workload) { workload.conditions.step_tokens.reset(); });
    attempt([](Workload& workload) { workload.conditions.padding.reset(); });
    attempt([](Workload& workload) { workload.conditions.cache = CacheState::kFresh; });
    attempt([](Workload& workload) { workload.conditions.prefix_cache = false; });
    attempt([](Workload& workload) { workload.conditions.page_size.reset(); });
    attempt([](Workload& workload) { workload.conditions.layout = {}; });
    for (const AxisKind kind : kRankAxes)
      attempt([&](Workload& workload) { clear_axis(kind, workload.conditions); });
    for (const auto count : {&RankChoice::ranks, &RankChoice::tensor_ranks}) {
      lower((best_.conditions.layout.*count).value_or(1), 2,
            [&](Workload& workload, size_t value) { workload.conditions.layout.*count = value; });
    }
  }

  // Where the step needs their rows, a neighbour takes them over.
  void drop_requests() {
    for (size_t count = std::bit_floor(best_.items.size()); count > 0; count /= 2) {
      for (size_t first = 0; first + count <= best_.items.size() && count < best_.items.size();) {
        const auto remove = [&](Workload& workload) {
          const auto start = workload.items.begin() + static_cast<ptrdiff_t>(first);
          workload.items.erase(start, start + static_cast<ptrdiff_t>(count));
        };
        const auto hand_over = [&](Workload& workload) {
          remove(workload);
          std::vector<Token>& prompt = workload.items[first == 0 ? 0 : first - 1].request.prompt;
          for (const Workload::Item& item : std::span(best_.items).subspan(first, count)) {
            prompt.insert(prompt.end(), item.request.prompt.begin(), item.request.prompt.end());
          }
        };
        if (!attempt(remove) && !attempt(hand_over)) first += count;
      }
    }
  }

  void simplify(size_t item) {
    const auto of = [item](Workload& workload) -> Request& { return workload.items[item].request; };
    attempt([&](Workload& workload) { of(workload).script.preempt.clear(); });
    attempt([&](Workload& workload) { of(workload).script.cancel.reset(); });
    attempt([&](Workload& workload) { of(workload).script.teacher_forced = false; });
    lower(of(best_).script.draft, 0,
          [&](Workload& workload, size_t value) { of(workload).script.draft = value; });
    lower(of(best_).script.arrival, 0,
          [&](Workload& workload, size_t value) { of(workload).script.arrival = value; });
    attempt([&](Workload& workload) { workload.items[item].watched = false; });
    attempt([&](Workload& workload) { of(workload).sampling = {}; });
    lower(of(best_).max_tokens, 1,
          [&](Workload& workload, size_t value) { of(workload).max_tokens = value; });
    lower(of(best_).prompt.size(), 1,
          [&](Workload& workload, size_t value) { of(workload).prompt.resize(value); });
  }

  Workload best_;
  size_t longest_;
  FunctionRef<bool(const Workload&)> fails_;
};

}  // namespace

Workload shrink(Workload workload, size_t longest, FunctionRef<bool(const Workload&)> fails) {
  return Shrinker(std::move(workload), longest, fails).run();
}

}  // namespace cobatch
