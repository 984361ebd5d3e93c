#include "harness/checks/kernel/sweep.h"

#include <algorithm>
#include <cstring>

namespace cobatch::kernel {
namespace {

constexpr size_t kMaxBisected = 4;
constexpr size_t kMaxSamples = 24;
constexpr size_t kSampledValues = 256;

Batch sized(Batch batch, size_t rows, size_t first = 0) {
  batch.rows = rows;
  batch.first = first;
  return batch;
}

void add_print(Fingerprint& print, size_t size, std::span<const Outcome> outcomes) {
  std::vector<uint64_t> hashes;
  for (const Outcome& outcome : outcomes) {
    for (const RowHash& row : outcome) hashes.push_back(row.hash);
  }
  print.sizes.push_back(size);
  print.hashes.push_back(hash_bytes(std::as_bytes(std::span(hashes))).hex().substr(0, 16));
}

std::optional<size_t> first_differing(const std::vector<Outcome>& one, const std::vector<Outcome>& other) {
  for (size_t i = 0; i < std::min(one.size(), other.size()); ++i) {
    if (mismatch(one[i], other[i]).differing > 0) return i;
  }
  return std::nullopt;
}

void group_row_counts(const std::map<size_t, uint64_t>& first_row, Result& result) {
  std::vector<size_t> all;
  std::map<uint64_t, std::vector<size_t>> groups;
  for (const auto& [rows, hash] : first_row) {
    if (first_row.contains(rows - 1) && first_row.at(rows - 1) != hash)
      result.first_row_switches.push_back(rows);
    all.push_back(rows);
    groups[hash].push_back(rows);
  }
  for (const auto& [rows, hash] : first_row) {
    if (groups[hash].front() == rows) result.agreeing.push_back(ranges_text(groups[hash], all));
  }
}

int64_t ulp_from_zero(const Tensor& tensor, size_t index) {
  uint32_t bits = 0;
  std::memcpy(&bits, tensor.at(index), size_of(tensor.dtype));
  const uint32_t sign = 1U << (8 * size_of(tensor.dtype) - 1);
  return (bits & sign) == 0 ? int64_t{bits} : -int64_t{bits - sign};
}

// From plain rows, since the distance between two cancelled sums means nothing.
Sample take_sample(Rig& rig, const Batch& base, size_t rows) {
  const size_t calls = rig.problem().traits().witnesses > 8 ? 16 : 1;
  Sample sample{rows, {}};
  for (size_t call = 0; call < calls; ++call) {
    const size_t row = rig.run(sized(base, rows, 3 + 4 * call)).front().row;
    for (const Tensor& tensor : rig.call().tensors) {
      if (!tensor.is_written() || !is_float(tensor.dtype)) continue;
      const size_t width = tensor.row_size();
      const size_t count = std::min(width, kSampledValues / calls);
      for (size_t i = 0; i < count; ++i)
        sample.values.push_back(ulp_from_zero(tensor, row * width + i * width / count));
    }
  }
  return sample;
}

}  // namespace

void sweep_rows(Rig& rig, const Plan& plan, const Batch& base, Comparer& comparer, Result& result) {
  std::map<size_t, uint64_t> first_row;
  const auto run_all = [&](size_t rows) {
    std::vector<Outcome> outcomes(ceil_div(rig.problem().traits().witnesses, rows));
    for (size_t i = 0; i < outcomes.size(); ++i) outcomes[i] = rig.run(sized(base, rows, i * kSweepStride));
    first_row[rows] = outcomes[0][0].hash;
    return outcomes;
  };
  Fingerprint print{"row", {}, {}};
  std::vector<Outcome> previous;
  size_t first_id = 0;  // of the rows that showed the first switch
  for (const size_t rows : plan.rows) {
    std::vector<Outcome> current = run_all(rows);
    std::optional<size_t> set = first_differing(previous, current);
    if (set && (rows <= plan.swept || result.switches.size() < kMaxBisected)) {
      result.switches.push_back(bisect(print.sizes.back(), rows, [&](size_t middle) {
        const std::optional<size_t> found = first_differing(previous, run_all(middle));
        if (found) set = found;
        return found.has_value();
      }));
      if (result.switches.size() == 1) first_id = *set * kSweepStride;
    }
    add_print(print, rows, current);
    previous = std::move(current);
  }
  result.fingerprints.push_back(std::move(print));
  group_row_counts(first_row, result);
  if (result.switches.empty()) return;
  const size_t rows = result.switches.front();
  comparer.report(Check::kRows, rows, "row", {sized(base, rows - 1, first_id), sized(base, rows, first_id)});
}

void sweep_experts(Rig& rig, const Plan& plan, const Batch& base, Comparer& comparer, Result& result) {
  const auto crowded = [&](size_t crowd) {
    Batch batch = sized(base, plan.swept);
    batch.crowd = crowd;
    return batch;
  };
  Outcome previous;
  for (size_t crowd = 1; crowd <= plan.swept; ++crowd) {
    Outcome current = rig.run(crowded(crowd));
    if (mismatch(previous, current).differing > 0) result.expert_switches.push_back(crowd);
    previous = std::move(current);
  }
  if (result.expert_switches.empty()) return;
  const size_t crowd = result.expert_switches.front();
  comparer.report(Check::kExperts, crowd, "expert row", {crowded(crowd - 1), crowded(crowd)});
}

void take_baseline(Rig& rig, const Plan& plan, const Batch& base, Result& result) {
  const auto print_with = [&](const char* unit, const std::vector<size_t>& sizes, size_t Batch::* one,
                              size_t Batch::* other) {
    Fingerprint print{unit, {}, {}};
    for (const size_t size : sizes) {
      Batch batch = base;
      batch.*one = batch.*other = size;
      add_print(print, size, std::vector<Outcome>(1, rig.run(batch)));
    }
    result.fingerprints.push_back(std::move(print));
  };
  const Problem::Traits& traits = rig.problem().traits();
  if (traits.has_experts) print_with("expert row", plan.spots, &Batch::rows, &Batch::crowd);
  if (traits.keys > 0)
    print_with("prefill row", between(plan.spots, 1, traits.keys), &Batch::keys, &Batch::queries);

  result.samples.push_back(take_sample(rig, base, 1));
  for (const size_t rows :
       result.switches.size() < kMaxSamples ? result.switches : result.first_row_switches) {
    if (result.samples.size() < kMaxSamples) result.samples.push_back(take_sample(rig, base, rows));
  }

  for (const size_t rows : between({16}, 1, std::min<size_t>(plan.rows.back(), 128))) {
    Timing best{rows, INFINITY};
    for (size_t repeat = 0; repeat < 5; ++repeat) {
      rig.run(sized(base, rows));
      best.seconds = std::min(best.seconds, rig.seconds());
    }
    result.timings.push_back(best);
  }
}

}  // namespace cobatch::kernel
