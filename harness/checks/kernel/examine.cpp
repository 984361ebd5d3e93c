#include "harness/checks/kernel/examine.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "engine/base/team.h"
#include "harness/checks/kernel/accuracy.h"
#include "harness/checks/kernel/sweep.h"

namespace cobatch::kernel {
namespace {

Verdict verdict_of(const std::vector<Finding>& findings) {
  if (findings.empty()) return Verdict::kInvariant;
  const Check first = std::ranges::min(findings, {}, &Finding::check).check;
  if (first == Check::kRepeats) return Verdict::kNondeterministic;
  if (first <= Check::kThreads) return Verdict::kDependent;
  return std::ranges::count(findings, Check::kCrash, &Finding::check) > 0 ? Verdict::kInconclusive
                                                                          : Verdict::kInvariant;
}

class Examination {
 public:
  Examination(Kernel& kernel, const Job& job, const Watcher& watcher)
      : job_(job),
        kernel_(kernel.describe()),
        rig_(kernel, job, watcher),
        traits_(rig_.problem().traits()),
        plan_(job.settings, traits_.cost),
        base_{.threads = job.settings.threads},
        result_{.op = job.op, .dtype = job.dtype, .shape = job.shape},
        comparer_(rig_, result_.findings) {}

  Result run() {
    try {
      run_checks();
    } catch (const Declined&) {
      result_.declined = rig_.calls() == 1;
      if (result_.declined) return result_;
      give_up("declined, though it took other calls of this shape");
    } catch (const Failed& failure) {
      give_up(fmt::format("failed: {}", failure.what()));
    }
    if (const auto stray = rig_.stray_write()) result_.findings.push_back(*stray);
    result_.calls = rig_.calls();
    result_.verdict = verdict_of(result_.findings);
    if (result_.verdict == Verdict::kInvariant && !finite_) result_.verdict = Verdict::kInconclusive;
    if (result_.verdict == Verdict::kNondeterministic) {
      result_.switches = result_.first_row_switches = result_.expert_switches = {};
      result_.agreeing = {};
    }
    return result_;
  }

 private:
  void give_up(const std::string& what) {
    result_.findings.push_back(broken_result(job_, rig_.batch(), what).findings[0]);
  }

  // The sweep is first, so that a crash or a stray write is met at its smallest size.
  void run_checks() {
    sweep_rows(rig_, plan_, base_, comparer_, result_);
    result_.checks = {Check::kRows, Check::kBounds};
    result_.swept = plan_.swept;
    result_.edges.assign(std::ranges::upper_bound(plan_.rows, plan_.swept), plan_.rows.end());
    if (kernel_.takes_threads) result_.threads = {base_.threads};
    take_baseline(rig_, plan_, base_, result_);
    check_repeats();
    if (begin(Check::kPosition))
      scan(Check::kPosition, shift_sizes(), traits_.witnesses, [](Batch& call) { call.shift = 1; });
    if (traits_.has_experts && begin(Check::kExperts)) check_experts();
    if (traits_.keys > 0 && begin(Check::kChunks)) check_chunks();
    if (begin(Check::kMemory)) check_memory();
    if (begin(Check::kNeighbours)) check_neighbours();
    if (begin(Check::kAlignment)) check_alignment();
    if (kernel_.takes_threads && begin(Check::kThreads)) check_threads();
    check_accuracy();
  }

  bool skips(Check check) const { return std::ranges::count(job_.settings.skip, check) > 0; }

  // Once identical calls disagree, no comparison can tell anything more.
  bool begin(Check check) {
    if (skips(check) || comparer_.found(Check::kRepeats)) return false;
    result_.checks.push_back(check);
    return true;
  }

  // Compares a plain call with a varied one. A check stops at its first finding.
  void scan(Check check, const std::vector<size_t>& sizes, size_t witnesses, FunctionRef<void(Batch&)> vary) {
    if (comparer_.found(check) || comparer_.found(Check::kRepeats)) return;
    comparer_.scan(check, "row", sizes, witnesses, [&](size_t rows) {
      CallPair pair{base_, base_};
      pair.reference.rows = pair.call.rows = rows;
      vary(pair.call);
      return pair;
    });
  }

  // A disagreement that the sweep stumbled on stands unless this finds its own, smallest one.
  void check_repeats() {
    std::vector<Finding> of_sweep = std::exchange(result_.findings, {});
    result_.checks.push_back(Check::kRepeats);
    scan(Check::kRepeats, plan_.spots, 4 * kFewWitnesses, [](Batch&) {});
    if (result_.findings.empty()) result_.findings = std::move(of_sweep);
  }

  // Rotating the largest batch ties each position to the next.
  std::vector<size_t> shift_sizes() const { return between(plan_.spots, 2, plan_.rows.back()); }

  // A row that overflows its expert is dropped from the moment it appears, so only a move reveals it.
  void check_experts() {
    sweep_experts(rig_, plan_, base_, comparer_, result_);
    if (!result_.expert_switches.empty()) return;
    comparer_.scan(Check::kExperts, "expert row", shift_sizes(), traits_.witnesses, [&](size_t rows) {
      CallPair pair{{.rows = rows, .crowd = rows, .threads = base_.threads}, {}};
      pair.call = pair.reference;
      pair.call.shift = 1;
      return pair;
    });
  }

  void check_chunks() {
    const size_t keys = traits_.keys;
    const auto part = [&](size_t queries, size_t end) {
      return Batch{.threads = base_.threads, .keys = end, .queries = queries};
    };
    const auto beside = [&](size_t prefill) {
      return Batch{.rows = 2, .threads = base_.threads, .prefill = prefill};
    };
    const auto try_pairs = [&](std::string_view unit, const std::vector<size_t>& sizes,
                               FunctionRef<CallPair(size_t)> pair_of) {
      if (!comparer_.found(Check::kRepeats)) comparer_.scan(Check::kChunks, unit, sizes, 1, pair_of);
    };
    const Batch whole = part(keys, keys);
    const std::vector<size_t> chunks = between(plan_.coarse, 1, std::min(keys, plan_.coarse.back()));
    try_pairs("prefill row", chunks, [&](size_t rows) { return CallPair{beside(1), beside(rows)}; });
    try_pairs("chunk row", between(chunks, 2, chunks.back()),
              [&](size_t rows) { return CallPair{part(1, keys), part(rows, keys)}; });
    try_pairs("key", between(plan_.rows, 1, keys), [&](size_t end) { return CallPair{whole, part(1, end)}; });
    // After a finding, these would only repeat it.
    const auto try_part = [&](std::string_view unit, const std::vector<size_t>& sizes,
                              FunctionRef<Batch(size_t)> part_of) {
      if (!comparer_.found(Check::kChunks))
        try_pairs(unit, sizes, [&](size_t size) { return CallPair{whole, part_of(size)}; });
    };

    try_part("chunk row", chunks, [&](size_t rows) { return part(rows, rows); });
    try_part("chunk row", chunks, [&](size_t rows) { return part(rows, keys); });
    const size_t rows = std::min({size_t{17}, keys - 1, plan_.rows.back()});
    try_part("cached key", between(plan_.coarse, 1, keys - rows),
             [&](size_t cached) { return part(rows, cached + rows); });
  }

  void check_memory() {
    for (const size_t dirt : {0xff, 0x7b})  // NaN and huge, in every dtype
      scan(Check::kMemory, plan_.spots, 1, [=](Batch& call) { call.dirt = dirt; });
    const std::vector<size_t> sizes = between({2, 3}, 1, std::min<size_t>(5, plan_.rows.back() - 1));
    for (const Content content : {Content::kOutliers, Content::kNan}) {
      if (comparer_.found(Check::kMemory) || comparer_.found(Check::kRepeats)) return;
      comparer_.scan(Check::kMemory, "row", sizes, 1, [&](size_t rows) {
        return CallPair{{.rows = rows, .before = Content::kZeros, .threads = base_.threads},
                        {.rows = rows, .before = content, .threads = base_.threads}};
      });
    }
  }

  void check_neighbours() {
    for (const Content content : {Content::kOutliers, Content::kNan, Content::kInfinity, Content::kZeros,
                                  Content::kTies, Content::kCopies})
      scan(Check::kNeighbours, between(plan_.spots, 2, plan_.spots.back()), kFewWitnesses,
           [=](Batch& call) { call.neighbours = content; });
  }

  void check_alignment() {
    size_t taken = 0;
    for (const size_t offset : {16 / size_of(job_.dtype), size_t{1}}) {
      try {
        scan(Check::kAlignment, plan_.spots, std::min<size_t>(traits_.witnesses, 64),
             [=](Batch& call) { call.offset = offset; });
        ++taken;
      } catch (const Declined&) {
        break;
      }
    }
    if (taken == 0) result_.checks.pop_back();
  }

  void check_threads() {
    const size_t cores = default_threads();
    for (const size_t threads : std::set<size_t>{1, 2, std::min<size_t>(cores, 3), cores}) {
      if (threads == base_.threads || comparer_.found(Check::kThreads)) continue;
      result_.threads.push_back(threads);
      scan(Check::kThreads, plan_.spots, std::min<size_t>(traits_.witnesses, 64),
           [=](Batch& call) { call.threads = threads; });
    }
  }

  // On both sides of the first switches, since each may be another kernel.
  void check_accuracy() {
    std::vector<size_t> sizes = result_.switches;
    sizes.resize(std::min<size_t>(sizes.size(), 4));
    std::vector<Batch> batches{{.first = 3, .threads = base_.threads}};
    for (const size_t rows :
         between(sizes, 1, sizes.empty() ? plan_.swept : std::max(plan_.swept, sizes.back())))
      batches.push_back({.rows = rows, .threads = base_.threads});
    if (traits_.has_experts)
      batches.push_back({.rows = plan_.swept, .crowd = plan_.swept, .threads = base_.threads});
    if (traits_.keys > 0)
      batches.push_back({.threads = base_.threads, .keys = traits_.keys, .queries = traits_.keys});
    for (const Batch& batch : batches) {
      rig_.run(batch);
      const auto worst = judge_accuracy(rig_, job_.settings.precision.value_or(kernel_.precision));
      if (!worst) continue;
      finite_ = std::isfinite(worst->error);
      if (finite_ && skips(Check::kAccuracy)) continue;
      if (!result_.error) result_.checks.push_back(Check::kAccuracy);
      result_.error = std::max(result_.error.value_or(0), std::min(worst->error, kLargestError));
      if (worst->error <= 1) continue;
      result_.findings.push_back({.check = Check::kAccuracy,
                                  .threshold = batch.rows,
                                  .unit = "row",
                                  .text = fmt::format("With {}, {}.", call_text(job_.op, batch), worst->text),
                                  .call = batch});
      return;
    }
  }

  static constexpr size_t kFewWitnesses = 4;    // enough where a fault changes more than the last bit
  static constexpr double kLargestError = 1e9;  // JSON has no infinity

  const Job& job_;
  Description kernel_;
  Rig rig_;
  Problem::Traits traits_;
  Plan plan_;
  Batch base_;
  Result result_;
  Comparer comparer_;
  bool finite_ = true;
};

}  // namespace

Result examine(Kernel& kernel, const Job& job, const Watcher& watcher) {
  return Examination(kernel, job, watcher).run();
}

Result broken_result(const Job& job, const Batch& batch, const std::string& what) {
  Result result{.op = job.op, .dtype = job.dtype, .shape = job.shape};
  result.findings.push_back({.check = Check::kCrash,
                             .threshold = batch.rows,
                             .unit = "row",
                             .text = fmt::format("With {}, it {}.", call_text(job.op, batch), what),
                             .call = batch});
  return result;
}

std::string dump_calls(Kernel& kernel, const Job& job, const Finding& finding, const Watcher& watcher) {
  constexpr auto kDtypes = spellings("F32", "BF16", "F16", "I32", "U8");
  Rig rig(kernel, job, watcher);
  std::string header;
  std::string data;
  const auto dump = [&](std::string_view side, Batch batch) {
    const bool broke = finding.check == Check::kCrash;
    if (broke) batch.before = Content::kOrdinary;
    rig.prepare(batch);
    const auto append = [&](const Tensor& tensor, std::string_view suffix) {
      header += fmt::format(R"({}"{}.{}{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                            header.empty() ? "{" : ",", side, tensor.name, suffix,
                            kDtypes[static_cast<size_t>(tensor.dtype)], fmt::join(tensor.dims, ","),
                            data.size(), data.size() + tensor.bytes());
      data.append(tensor.as<char>(), tensor.bytes());
    };
    for (const Tensor& tensor : rig.call().tensors) {
      if (tensor.role < Role::kOutput) append(tensor, "");
    }
    if (broke) return;
    rig.launch();
    for (const Tensor& tensor : rig.call().tensors) {
      if (tensor.is_written()) append(tensor, tensor.role == Role::kInPlace ? ".after" : "");
    }
  };
  if (finding.reference) dump("reference", *finding.reference);
  dump("call", finding.call);
  header += '}';
  header.resize(round_up(header.size(), 8), ' ');
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header + data;
}

}  // namespace cobatch::kernel
