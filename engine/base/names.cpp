#include "engine/base/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>
#include <vector>

#include "engine/base/error.h"

namespace cobatch {
namespace {

int fold(char letter) {
  return letter == '_' || letter == ' ' ? '-' : std::tolower(static_cast<unsigned char>(letter));
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> costs(to.size() + 1);
  std::iota(costs.begin(), costs.end(), size_t{0});
  for (const char letter : from) {
    size_t diagonal = costs[0]++;
    for (size_t i = 0; i < to.size(); ++i) {
      const size_t replaced = diagonal + (fold(letter) == fold(to[i]) ? 0 : 1);
      diagonal = std::exchange(costs[i + 1], std::min({replaced, costs[i] + 1, costs[i + 1] + 1}));
    }
  }
  return costs.back();
}

}  // namespace

std::string fold_name(std::string_view name) {
  std::string folded(name);
  for (char& letter : folded) letter = static_cast<char>(fold(letter));
  return folded;
}

std::optional<size_t> find_name(std::string_view text, std::span<const std::string_view> names) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (std::ranges::equal(text, names[i], {}, fold, fold)) return i;
  }
  return std::nullopt;
}

std::optional<std::string_view> nearest_name(std::string_view text, std::span<const std::string_view> names) {
  constexpr size_t kLongestTypo = 200;
  if (text.size() > kLongestTypo) return std::nullopt;
  const auto distance = [&](std::string_view name) { return edit_distance(text, name); };
  const auto nearest = std::ranges::min_element(names, {}, distance);
  if (nearest == names.end() || distance(*nearest) > std::max<size_t>(2, nearest->size() / 3)) {
    return std::nullopt;
  }
  return *nearest;
}

std::string suggest(std::string_view text, std::span<const std::string_view> names) {
  if (const auto nearest = nearest_name(text, names)) return fmt::format("did you mean '{}'?", *nearest);
  return fmt::format("use one of: {}", fmt::join(names, ", "));
}

size_t parse_name(std::string_view what, std::string_view text, std::span<const std::string_view> names) {
  if (const auto index = find_name(text, names)) return *index;
  throw InputError("unknown {} '{:.200}'; {}", what, text, suggest(text, names));
}

}  // namespace cobatch
