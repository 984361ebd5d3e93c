#include "harness/checks/kernel/plan.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace cobatch::kernel {
namespace {

constexpr size_t kModerateRowCost = size_t{1} << 16;
constexpr size_t kLongSweep = 520;
constexpr size_t kShortSweep = 64;

std::vector<size_t> counting_to(size_t last, std::vector<size_t> more) {
  more.resize(more.size() + last);
  std::iota(more.end() - static_cast<ptrdiff_t>(last), more.end(), 1);
  return more;
}

}  // namespace

std::vector<size_t> between(const std::vector<size_t>& sizes, size_t least, size_t most) {
  if (most < least) return {};
  std::set<size_t> kept{least, most};
  for (const size_t size : sizes) kept.insert(std::clamp(size, least, most));
  return {kept.begin(), kept.end()};
}

Plan::Plan(const Settings& settings, size_t row_cost) {
  const bool moderate = row_cost <= kModerateRowCost;
  const size_t wanted = settings.sweep.value_or(moderate ? kLongSweep : kShortSweep);
  const size_t most = settings.max_rows.value_or(std::max<size_t>(wanted, moderate ? 2049 : 1025));
  swept = std::min(wanted, most);
  std::vector<size_t> edges{65, 96, 127, 128, 129, 256, 257, 512, 513};
  coarse = between(counting_to(kShortSweep, edges), 1, std::min<size_t>(most, edges.back()));
  for (size_t edge = 1024; edge < most; edge *= 2) {
    if (moderate || most > 1025) edges.insert(edges.end(), {edge - 1, edge, edge + 1});
  }
  rows = between(counting_to(swept, edges), 1, most);
  spots = between(
      moderate ? counting_to(9, {15, 16, 17, 31, 32, 33, 64, 65, 129, 257}) : counting_to(3, {5, 9, 17, 33}),
      1, std::min(most, moderate ? kLongSweep : kShortSweep + 1));
}

}  // namespace cobatch::kernel
