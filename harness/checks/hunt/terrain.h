#pragma once

#include <set>
#include <string>
#include <vector>

#include "harness/checks/hunt/workload.h"

namespace cobatch {

// What a hunt sets out to cover, and how much of that its runs have really shown.
class Terrain {
 public:
  // `reach` bounds the rows of a step and the length of a request.
  explicit Terrain(size_t reach);

  size_t reach() const { return reach_; }
  void add(const Workload& workload, const Run& run);

  // Goals still open. Sizes near a power of two come first, as most thresholds lie there.
  std::vector<size_t> open_step_rows() const;
  std::vector<size_t> open_step_requests() const;
  std::vector<size_t> open_expert_rows() const;
  std::vector<size_t> open_lengths() const;
  std::vector<std::pair<Event, Event>> open_pairs() const;

  std::vector<Note> describe(const Reach& reach) const;

 private:
  bool has_experts() const { return shapes_.expert_rows.any(); }

  size_t reach_;
  std::vector<size_t> edges_;       // around each power of two
  std::vector<size_t> all_sizes_;   // edges first
  std::vector<size_t> some_sizes_;  // edges, and all small ones
  Shapes shapes_;
  Shapes::Sizes lengths_;                    // of prompts
  Shapes::Sizes ranks_;                      // that tokens went to
  size_t splits_ = 0;                        // runs with products split over tensor ranks
  std::set<std::pair<Event, Event>> pairs_;  // that befell one request
};

}  // namespace cobatch
