#include "harness/checks/kernel/comparer.h"

#include <algorithm>

#include "engine/base/text.h"
#include "harness/checks/kernel/orders.h"

namespace cobatch::kernel {

size_t bisect(size_t good, size_t bad, FunctionRef<bool(size_t)> fails) {
  while (bad - good > 1) {
    const size_t middle = (good + bad) / 2;
    (fails(middle) ? bad : good) = middle;
  }
  return bad;
}

bool Comparer::scan(Check check, std::string_view unit, std::span<const size_t> sizes, size_t witnesses,
                    FunctionRef<CallPair(size_t)> pair_of) {
  CallPair failing;
  const auto fails = [&](size_t size) {
    CallPair pair = pair_of(size);
    for (size_t seen = 0; seen < witnesses; seen += pair.call.rows) {
      const auto [reference, is_new] = references_.try_emplace(pair.reference);
      if (is_new) reference->second = rig_.run(pair.reference);
      if (mismatch(reference->second, rig_.run(pair.call)).differing > 0) {
        failing = pair;
        return true;
      }
      pair.reference.first = pair.call.first += kSweepStride;
    }
    return false;
  };
  const auto bad = std::ranges::find_if(sizes, fails);
  if (bad == sizes.end()) return false;
  const size_t size = bad == sizes.begin() ? *bad : bisect(bad[-1], *bad, fails);
  report(check, size, unit, failing);
  return true;
}

bool Comparer::found(Check check) const { return std::ranges::count(findings_, check, &Finding::check) > 0; }

Comparer::Seen Comparer::see(const Batch& batch) {
  Seen seen{rig_.run(batch), {}};
  for (size_t row = 0; row < rig_.rows(); ++row) seen.rows.push_back(rig_.output(row));
  return seen;
}

void Comparer::report(Check check, size_t size, std::string_view unit, const CallPair& pair) {
  constexpr size_t kRepeats = 4;
  std::vector<Seen> seen;
  for (const Batch& batch : {pair.reference, pair.call}) {
    seen.push_back(see(batch));
    for (size_t i = 0; i < kRepeats; ++i) {
      const Seen again = see(batch);
      if (mismatch(seen.back().outcome, again.outcome).differing == 0) continue;
      add(Check::kRepeats, batch.rows, "row", {batch, batch}, seen.back(), again);
      return;
    }
  }
  if (mismatch(seen[0].outcome, seen[1].outcome).differing > 0) {
    add(check, size, unit, pair, seen[0], seen[1]);
    return;
  }
  findings_.push_back(
      {.check = Check::kRepeats,
       .threshold = size,
       .unit = std::string(unit),
       .text = fmt::format(
           "With {}, a difference came once and not again: a race, or state left by earlier calls.",
           call_text(rig_.call().op, pair.call)),
       .reference = pair.reference,
       .call = pair.call});
}

void Comparer::add(Check check, size_t size, std::string_view unit, const CallPair& pair, const Seen& one,
                   const Seen& other) {
  const Mismatch found = mismatch(one.outcome, other.outcome);
  const std::vector<float>& before = one.rows[found.rows[0]];
  const std::vector<float>& after = other.rows[found.rows[1]];
  const auto same_bits = [](float a, float b) { return bits_of(a) == bits_of(b); };
  // Integers above 2^24 can differ and still be the same float.
  const size_t column =
      (std::ranges::mismatch(before, after, same_bits).in1 - before.begin()) % before.size();
  const Op op = rig_.call().op;
  Finding finding{.check = check,
                  .threshold = size,
                  .unit = std::string(unit),
                  .reference = pair.reference,
                  .call = pair.call};
  finding.text = fmt::format(
      "From {} to {}: {} of {} changed. Output {} of row {}{} went from {} to {}.",
      call_text(op, pair.reference), check == Check::kRepeats ? "the same again" : call_text(op, pair.call),
      found.differing, counted(found.compared, "row"), column, found.rows[0],
      found.rows[0] == found.rows[1] ? "" : fmt::format(" (now row {})", found.rows[1]), before[column],
      after[column]);
  const bool is_about_order =
      check != Check::kRepeats && check != Check::kMemory && check != Check::kNeighbours;
  if (is_about_order &&
      std::ranges::all_of(findings_, [](const Finding& earlier) { return earlier.orders.empty(); }))
    finding.orders =
        describe_orders(rig_, {pair.reference, found.rows[0], column}, {pair.call, found.rows[1], column});
  findings_.push_back(std::move(finding));
}

}  // namespace cobatch::kernel
