// What `cobatch kernel` found. A saved record is also the baseline of a later comparison.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/names.h"
#include "harness/scenario/verdict.h"

namespace cobatch::kernel {

// Fingerprints hold only for the same inputs, so a change to the inputs is a new format too.
constexpr int kFormat = 1;

enum class Op : uint8_t {
  kMatmul,
  kGroupedMatmul,
  kMoe,
  kRmsNorm,
  kAddRmsNorm,
  kSoftmax,
  kAttention,
  kTopK,
  kCombine,
  kRowwise
};
constexpr auto enum_names(Op) {
  return spellings("matmul", "grouped_matmul", "moe", "rms_norm", "add_rms_norm", "softmax", "attention",
                   "top_k", "combine", "rowwise");
}

enum class Dtype : uint8_t { kF32, kBf16, kF16, kI32, kBytes };
constexpr auto enum_names(Dtype) { return spellings("f32", "bf16", "f16", "i32", "bytes"); }

// Those up to kThreads look for a dependence. kBounds and kCrash watch every call.
enum class Check : uint8_t {
  kRepeats,
  kRows,
  kExperts,
  kChunks,
  kPosition,
  kMemory,
  kNeighbours,
  kAlignment,
  kThreads,
  kAccuracy,
  kBounds,
  kCrash
};
constexpr auto enum_names(Check) {
  return spellings("repeats", "rows", "experts", "chunks", "position", "memory", "neighbours", "alignment",
                   "threads", "accuracy", "bounds", "crash");
}

// What rows hold that are not watched.
enum class Content : uint8_t { kOrdinary, kZeros, kCopies, kTies, kOutliers, kNan, kInfinity };
constexpr auto enum_names(Content) {
  return spellings("ordinary", "zeros", "copies", "ties", "outliers", "NaN", "infinity");
}

// The sizes of an op other than its row count.
using Shape = std::vector<size_t>;

// One call. Its inputs follow from these numbers alone, and a row's values from its id alone.
struct Batch {
  size_t rows = 1;   // for attention, sequences
  size_t first = 0;  // the rows' ids count up from here
  size_t shift = 0;  // every row moves down by this many places, and the last ones come first
  size_t crowd = 0;  // this many rows share the same experts, and the others keep away. 0: all spread out
  Content neighbours = Content::kOrdinary;  // of the rows with odd ids
  Content before = Content::kOrdinary;      // unless ordinary, a larger call of such rows comes first
  size_t dirt = 0;                          // the byte in outputs and scratch, and around inputs
  size_t offset = 0;                        // elements between an aligned address and each array
  size_t threads = 1;
  size_t keys = 0;     // of the first sequence. 0: its usual length
  size_t queries = 1;  // of the first sequence
  size_t prefill = 0;  // the last sequence is a whole prefill of this length

  auto operator<=>(const Batch&) const = default;
};

struct Finding {
  Check check = Check::kRows;
  size_t threshold = 0;  // the smallest size that failed
  std::string unit{};    // what it counts, such as "row" or "key"
  std::string text{};
  std::optional<Batch> reference{};  // the call that `call` should have agreed with
  Batch call{};
  std::vector<std::string> orders{};  // of additions, in `reference` and in `call`, if the op is a plain sum
  std::string replay{};
};

// The hash of a call's outputs, for each of a series of sizes.
struct Fingerprint {
  std::string unit;
  std::vector<size_t> sizes;
  std::vector<std::string> hashes;
};

// Some outputs of plain rows, which stand for every row count up to the next sample's.
struct Sample {
  size_t rows = 0;
  std::vector<int64_t> values;  // in ULP from zero
};

struct Timing {
  size_t rows = 0;
  double seconds = 0;
};

// Against a baseline.
struct Change {
  bool same_bits = true;
  std::string where;
  size_t sampled = 0;
  size_t changed = 0;       // of those sampled
  uint64_t median_ulp = 0;  // among those changed
  uint64_t max_ulp = 0;
  std::vector<double> speed_ratios;  // for each timing; above 1 is faster than the baseline
};

// One op, dtype and shape.
struct Result {
  Op op = Op::kMatmul;
  Dtype dtype = Dtype::kF32;
  Shape shape{};
  Verdict verdict = Verdict::kInconclusive;
  bool declined = false;

  size_t swept = 0;               // every row count up to this one ran
  std::vector<size_t> edges{};    // and these larger ones
  std::vector<size_t> threads{};  // the first is that of the sweep. Empty if the kernel chooses
  std::vector<Check> checks{};
  size_t calls = 0;

  std::vector<size_t> switches{};            // complete up to `swept`
  std::vector<size_t> first_row_switches{};  // likewise
  std::vector<std::string> agreeing{};  // each entry is the row counts that give the first row the same bits
  std::vector<size_t> expert_switches{};  // in rows per expert
  std::optional<double> error{};          // the worst against float64, where 1 is the most allowed
  std::vector<Finding> findings{};

  std::vector<Timing> timings{};
  std::optional<Change> change{};
  std::vector<Fingerprint> fingerprints{};
  std::vector<Sample> samples{};
};

// What a kernel says of itself.
struct Description {
  std::string name{};
  std::string versions{};
  std::string device{};
  std::vector<Op> ops{};
  std::vector<Dtype> dtypes{};
  Dtype precision = Dtype::kF32;  // that the operands of products may be rounded to
  bool takes_threads = false;
  size_t scratch_bytes = 0;
};

struct Record {
  int format = kFormat;
  std::string cobatch = COBATCH_VERSION;
  Description kernel;
  std::string command;
  Verdict verdict = Verdict::kInconclusive;
  bool passed = false;
  std::vector<size_t> switches;  // of all results
  std::optional<bool> accurate;
  std::optional<Description> against;
  std::optional<bool> same_bits;
  std::vector<Result> results;
};

// For a Record, a Result or a Description. Bad text is an InputError that starts with `origin`.
template <class T>
std::string serialise(const T& value);
template <class T>
T deserialise(std::string_view text, const std::string& origin);

Record read_record(const std::string& path);

// Such as "2048x768".
std::string shape_text(const Shape& shape);

// Such as "matmul f32 2048x768".
std::string label(const Result& result);

// Such as "1-12, 29, 45-64". Sizes are joined where they are neighbours in `all`, or else as numbers.
std::string ranges_text(const std::vector<size_t>& sizes, const std::vector<size_t>& all = {});

}  // namespace cobatch::kernel
