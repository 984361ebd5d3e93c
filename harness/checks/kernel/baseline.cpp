#include "harness/checks/kernel/baseline.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/text.h"

namespace cobatch::kernel {
namespace {

std::vector<size_t> changed_sizes(const Result& old, const Fingerprint& now) {
  const auto print = std::ranges::find(old.fingerprints, now.unit, &Fingerprint::unit);
  const Fingerprint none;
  const Fingerprint& before = print == old.fingerprints.end() ? none : *print;
  std::vector<size_t> changed;
  for (size_t i = 0; i < now.sizes.size(); ++i) {
    const size_t place = std::ranges::find(before.sizes, now.sizes[i]) - before.sizes.begin();
    if (place >= std::min(before.sizes.size(), before.hashes.size())) {
      throw InputError("the baseline has no call of {} with {}; it must be made with the same options",
                       label(old), counted(now.sizes[i], now.unit));
    }
    if (before.hashes[place] != now.hashes[i]) changed.push_back(now.sizes[i]);
  }
  return changed;
}

std::span<const int64_t> sample_at(const Result& result, size_t rows) {
  std::span<const int64_t> values;
  for (const Sample& sample : result.samples) {
    if (sample.rows <= rows) values = sample.values;
  }
  return values;
}

void measure_ulp(std::span<const int64_t> old, std::span<const int64_t> now, Change& change) {
  std::vector<uint64_t> distances;
  change.sampled = std::min(old.size(), now.size());
  for (size_t i = 0; i < change.sampled; ++i) {
    const auto [low, high] = std::minmax(old[i], now[i]);
    if (low != high) distances.push_back(static_cast<uint64_t>(high) - static_cast<uint64_t>(low));
  }
  if (distances.empty()) return;
  std::ranges::sort(distances);
  change.changed = distances.size();
  change.median_ulp = distances[distances.size() / 2];
  change.max_ulp = distances.back();
}

}  // namespace

Change compare_with(const Result& old, const Result& now) {
  Change change;
  for (const Fingerprint& print : now.fingerprints) {
    const std::vector<size_t> changed = changed_sizes(old, print);
    if (changed.empty()) continue;
    if (print.unit == "row") measure_ulp(sample_at(old, changed[0]), sample_at(now, changed[0]), change);
    change.where +=
        fmt::format("{}{} {}s", change.same_bits ? "" : "; ", ranges_text(changed, print.sizes), print.unit);
    change.same_bits = false;
  }
  for (const Timing& timing : now.timings) {
    const auto before = std::ranges::find(old.timings, timing.rows, &Timing::rows);
    if (before == old.timings.end()) break;
    change.speed_ratios.push_back(before->seconds / std::max(timing.seconds, 1e-9));
  }
  return change;
}

}  // namespace cobatch::kernel
