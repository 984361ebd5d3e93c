#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "engine/model/placement.h"
#include "engine/model/source.h"
#include "engine/ranks/layout.h"
#include "engine/runtime/padding.h"
#include "engine/runtime/page_allocator.h"
#include "engine/runtime/request.h"
#include "engine/runtime/scheduler.h"
#include "harness/scenario/outside.h"
#include "harness/scenario/verdict.h"
#include "harness/text/tokenizer.h"

namespace cobatch {

// One request of a batch.
struct Member {
  std::string name;
  Request request;
  std::optional<size_t> probe{};  // which probe it is, if it is watched
  std::string text{};  // the prompt, if it was given as text: each engine makes its own tokens of it
};

// What a case changes about how its batch is run. An absent field is as in the baseline.
struct Conditions {
  std::optional<size_t> threads{};
  std::optional<Isa> isa{};
  std::optional<size_t> step_tokens{};
  std::optional<size_t> page_size{};
  std::optional<PaddingRule> padding{};
  CacheState cache = CacheState::kFresh;
  bool prefix_cache = false;
  std::optional<Backend> backend{};
  RankChoice layout{};

  bool operator==(const Conditions&) const = default;
};

struct NamedBatch {
  std::string name;
  std::vector<Member> members;  // in the order of their rows
  Conditions conditions{};
};

// The things that [vary] can vary. kProbe is implied by the [[probe]] tables.
enum class AxisKind : uint8_t {
  kProbe,
  kBatchSize,
  kPosition,
  kNeighbours,
  kNeighbourLength,
  kArrival,
  kCancel,
  kDraw,
  kStepTokens,
  kPrefixCache,
  kPreempt,
  kDraft,
  kTeacherForced,
  kPageSize,
  kCache,
  kPadTo,
  kThreads,
  kIsa,
  kBackend,
  kRanks,
  kPlacement,
  kCopies,
  kTensorRanks
};
constexpr auto enum_names(AxisKind) {
  return spellings("probe", "batch_size", "position", "neighbours", "neighbour_length", "arrival", "cancel",
                   "draws", "step_tokens", "prefix_cache", "preempt", "draft", "teacher_forced", "page_size",
                   "cache", "pad_to", "threads", "isa", "backend", "ranks", "placement", "copies",
                   "tensor_ranks");
}
inline constexpr std::array kRankAxes{AxisKind::kRanks, AxisKind::kPlacement, AxisKind::kCopies,
                                      AxisKind::kTensorRanks};

// Named values of an axis that also takes numbers.
enum class Position : uint8_t { kFirst, kMiddle, kLast };
constexpr auto enum_names(Position) { return spellings("first", "middle", "last"); }

enum class Neighbours : uint8_t { kRandom, kCopies, kCrowding, kSampling, kSharedPrefix, kOutliers, kTies };
constexpr auto enum_names(Neighbours) {
  return spellings("random", "copies", "crowding", "sampling", "shared-prefix", "outliers", "ties");
}

struct AxisValue {
  std::string text;
  int64_t number = 0;  // or the index of a named value
  bool named = false;
};

// From a value of `pad_to`.
inline PaddingRule padding_rule(const std::string& name, size_t multiple) {
  if (name == "longest") return {PadTo::kLongest};
  return name == "power-of-two" ? PaddingRule{PadTo::kPowerOfTwo} : PaddingRule{PadTo::kMultiple, multiple};
}

struct Axis {
  AxisKind kind;
  std::vector<AxisValue> values;
};

// The switches of the reference engine.
struct EngineSettings {
  RoutingRule routing;
  KernelMode kernels = KernelMode::kInvariant;
  size_t step_tokens = Scheduler::kDefaultStepTokens;
  PaddingRule padding{};
  std::optional<size_t> cpu_moe_layers{};  // in place of the machine's
  RankChoice layout{};
};

struct Expectation {
  std::vector<Verdict> verdicts{Verdict::kInvariant};  // any of them passes
  std::vector<Cause> causes;                           // those allowed; empty allows any
  std::vector<std::pair<AxisKind, Verdict>> axes;
  std::vector<std::pair<Depth, Verdict>> depths;
};

// Where a row stands among those that one [[engine]] gives by listing policies or factors.
struct SweepPoint {
  std::string name;  // of the [[engine]]
  std::string policy;
  std::optional<double> factor;
};

// One row of the table.
struct EngineSpec {
  std::string name;
  size_t line = 0;
  // Exactly one of these three is set.
  std::shared_ptr<const ModelSource> model;
  std::optional<ServerSpec> server;
  std::optional<ProgramSpec> program;
  std::shared_ptr<const Tokenizer> tokenizer;  // of the model, if the scenario has text
  EngineSettings settings;
  std::string plugin;  // a path, or empty
  Expectation expect;
  std::optional<SweepPoint> sweep;
  std::string definition;  // its keys as TOML, less its name, model and expectations
  std::string inputs;      // all that the file says which can change this row's hash, in canonical form

  TargetKind kind() const {
    return server ? TargetKind::kServer : program ? TargetKind::kProgram : TargetKind::kEngine;
  }
};

struct Scenario {
  std::string path;
  std::string title;
  std::vector<std::string> tags;
  std::vector<std::string> required;  // axes, or values of one, that may not be skipped
  std::optional<double> timeout;      // seconds
  uint64_t seed = 0;
  size_t repeats = 2;
  size_t vocab = 0;            // the smallest among the engines' models
  bool vocab_assumed = false;  // no engine states one, so it bounds only random tokens
  std::vector<Member> probes;  // each as it runs alone
  std::vector<Axis> axes;      // empty if the batches are all written out
  std::vector<NamedBatch> batches;
  std::vector<EngineSpec> engines;
};

// The axis that a name in `required` stands for or is a value of. Any other name is an InputError.
AxisKind axis_of_requirement(std::string_view name);

// Reads and checks a whole scenario, its models' headers included. Nothing is run or loaded.
Scenario read_scenario(const std::filesystem::path& path);
Scenario parse_scenario(std::string_view text, const std::filesystem::path& path);

}  // namespace cobatch
