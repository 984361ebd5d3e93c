#include "harness/checks/hunt/terrain.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace cobatch {
namespace {

constexpr size_t kSmall = 130;
constexpr size_t kPairs = Events::kCount * (Events::kCount - 1) / 2;

bool is_edge(size_t size) {
  return std::has_single_bit(size - 1) || std::has_single_bit(size) || std::has_single_bit(size + 1);
}

std::vector<size_t> unseen(std::vector<size_t> goals, const Shapes::Sizes& seen) {
  std::erase_if(goals, [&](size_t size) { return seen[size]; });
  return goals;
}

std::string describe_sizes(const Shapes::Sizes& seen) {
  size_t unbroken = 0;
  while (unbroken < Shapes::kLargest && seen[unbroken + 1]) ++unbroken;
  size_t largest = Shapes::kLargest;
  while (largest > 0 && !seen[largest]) --largest;
  const size_t others = seen.count() - unbroken - (seen[0] ? 1 : 0);
  return fmt::format("every one up to {}{}", unbroken,
                     others == 0 ? "" : fmt::format(", and {} more up to {}", others, largest));
}

}  // namespace

Terrain::Terrain(size_t reach) : reach_(reach) {
  for (size_t size = 1; size <= reach; ++size) all_sizes_.push_back(size);
  std::ranges::stable_partition(all_sizes_, is_edge);
  std::ranges::copy_if(all_sizes_, std::back_inserter(edges_), is_edge);
  std::ranges::copy_if(all_sizes_, std::back_inserter(some_sizes_),
                       [](size_t size) { return is_edge(size) || size <= kSmall; });
}

void Terrain::add(const Workload& workload, const Run& run) {
  shapes_.step_rows |= run.shapes.step_rows;
  shapes_.step_requests |= run.shapes.step_requests;
  shapes_.expert_rows |= run.shapes.expert_rows;
  if (run.traffic.rows_sent > 0) Shapes::note(ranks_, run.traffic.load.size());
  splits_ += run.split ? 1 : 0;
  for (const Trace& trace : run.traces) {
    if (!trace.answer.empty()) Shapes::note(lengths_, workload.items[trace.member].request.prompt.size());
    for (size_t second = 0; second < Events::kCount; ++second) {
      for (size_t first = 0; first < second && trace.events.has(static_cast<Event>(second)); ++first) {
        if (trace.events.has(static_cast<Event>(first)))
          pairs_.emplace(static_cast<Event>(first), static_cast<Event>(second));
      }
    }
  }
}

std::vector<size_t> Terrain::open_step_rows() const { return unseen(all_sizes_, shapes_.step_rows); }
std::vector<size_t> Terrain::open_step_requests() const { return unseen(some_sizes_, shapes_.step_requests); }
std::vector<size_t> Terrain::open_expert_rows() const {
  return has_experts() ? unseen(some_sizes_, shapes_.expert_rows) : std::vector<size_t>();
}
std::vector<size_t> Terrain::open_lengths() const { return unseen(edges_, lengths_); }

std::vector<std::pair<Event, Event>> Terrain::open_pairs() const {
  std::vector<std::pair<Event, Event>> open;
  for (size_t second = 0; second < Events::kCount; ++second) {
    for (size_t first = 0; first < second; ++first)
      open.emplace_back(static_cast<Event>(first), static_cast<Event>(second));
  }
  std::erase_if(open, [&](const auto& pair) { return pairs_.contains(pair); });
  return open;
}

std::vector<Note> Terrain::describe(const Reach& reach) const {
  std::vector<Note> notes{
      {reach.timed() ? "tokens sent at once" : "rows in a step", describe_sizes(shapes_.step_rows)},
      {reach.timed() ? "requests running" : "requests in a step", describe_sizes(shapes_.step_requests)}};
  if (has_experts()) notes.push_back({"rows per expert", describe_sizes(shapes_.expert_rows)});
  notes.push_back(
      {"prompt lengths", fmt::format("{}; {} of the {} around powers of two", describe_sizes(lengths_),
                                     edges_.size() - open_lengths().size(), edges_.size())});
  if (!reach.timed())
    notes.push_back({"pairs of events", fmt::format("{} of {} on one request", pairs_.size(), kPairs)});
  if (ranks_.any() || splits_ > 0) {
    notes.push_back({"ranks", fmt::format("experts on {} different counts; products split in {} schedules",
                                          ranks_.count(), splits_)});
  }
  return notes;
}

}  // namespace cobatch
