// The result of a run. Every report is a pure function of it. docs/results.md describes the fields.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/rows.h"
#include "engine/numerics/contract.h"
#include "harness/scenario/verdict.h"

namespace cobatch {

constexpr int kRecordFormat = 1;
constexpr size_t kMaxShards = 100'000;

// A place in the forward pass.
struct Point {
  std::optional<size_t> layer;
  std::string op;

  bool operator==(const Point&) const = default;
};

struct Note {
  std::string topic;
  std::string text;
};

// One difference, explained.
struct Finding {
  std::optional<Cause> cause;  // none for noise between identical runs
  size_t case_number = 0;      // 0 for the probe alone
  std::string case_label;
  std::string probe;
  Depth depth = Depth::kNone;
  size_t position = 0;  // of the first token that differs
  Point point;
  std::vector<Token> expected_answer;
  std::vector<Token> answer;
  std::vector<Note> notes;
  std::string replay;

  // Where the difference spreads: a row for each layer, then one for the logits, and a character for each
  // `spread_step` tokens: '.' equal, '#' different, ' ' nothing to compare.
  std::vector<std::string> spread;
  size_t spread_step = 1;
  size_t prompt_length = 0;

  // For capacity: the bids for each expert in the contested pool, and its slots.
  std::vector<size_t> demand;
  size_t slots = 0;
};

struct AxisRow {
  std::string name;
  std::vector<std::string> values;
  Verdict verdict = Verdict::kInconclusive;  // of changing this axis alone
};

struct CaseRow {
  size_t number = 0;
  std::vector<int> at;  // per axis, the index of its value, or -1
  std::string batch;    // the name of a batch written by hand
  bool skipped = false;
  Depth depth = Depth::kNone;
  std::vector<Cause> causes;
  size_t result = 0;  // cases with equal numbers gave equal bits; 0 is as alone
};

struct ProbeRow {
  std::string name;
  std::vector<Token> answer;
  size_t distinct_answers = 1;        // counting the one alone
  std::optional<std::string> text{};  // of the answer, if the scenario has text
  bool ended = false;                 // by the end token, before max_tokens
};

// Over all tokens of all cases, neighbours included.
struct LoadFigures {
  uint64_t wanted = 0;  // experts that tokens set out to use
  uint64_t dropped = 0;
  double drop_rate = 0;
  double worst_load_over_mean = 0;
  double balance_loss = 0;
  double z_loss = 0;
  std::vector<std::vector<uint64_t>> tokens_per_expert;  // [layers][experts]; empty for a dense layer
};

// What moved between rank 0 and the others, over all layers and steps of the cases with this many ranks.
struct RankFigures {
  size_t count = 1;
  uint64_t tokens = 0;  // that were routed, once for each layer
  uint64_t rows_sent = 0;
  uint64_t rows_returned = 0;
  uint64_t bytes = 0;        // of those rows
  uint64_t other_bytes = 0;  // of tables, and of the probes' traces
  size_t most_ranks_per_token = 0;
  std::vector<uint64_t> load;          // the slots that each rank computed
  std::vector<uint64_t> expert_bytes;  // under mpirun: what each process loaded
};

// The cases with one kind of neighbours. Rates are kept apart by kind, since crowding ones are picked to do
// harm.
struct Rate {
  std::string neighbours;
  size_t cases = 0;
  size_t answers_changed = 0;
  uint64_t wanted = 0;
  uint64_t dropped = 0;
  std::optional<double>
      dropless_factor;  // in a sweep: the smallest of this policy's factors that dropped nothing
};

struct SweepRow {
  std::string name;
  std::string policy;
  std::optional<double> factor;
};

// Four hex digits each for the prompts, the first generated tokens and the later ones. They only locate a
// change; the full hash detects it.
struct OpDigest {
  Point point;
  std::string digits;
};

// One engine on one scenario.
struct Result {
  size_t index = 0;  // in the whole suite, across shards
  std::string scenario;
  std::string title;
  size_t line = 0;
  std::string engine;
  std::string model;
  bool seeded = false;
  TargetKind target = TargetKind::kEngine;

  Verdict verdict = Verdict::kInconclusive;
  std::vector<Cause> causes;  // in the order found
  Depth depth = Depth::kNone;
  Depth sight = Depth::kTensors;  // the slightest difference that could show
  std::vector<Verdict> expected;
  bool passed = false;
  std::optional<std::string> error;   // why it could not run
  std::vector<std::string> failures;  // why it did not pass
  std::vector<std::string> remarks;   // why it is inconclusive, what was skipped, what else to know

  std::string hash;
  std::string answer_hash;
  std::string scenario_hash;  // of what the file says of the probes and this engine
  std::string model_hash;
  bool portable = true;   // whether the numerics contract holds these bits on every machine
  bool recorded = false;  // whether the bits were checked against recorded ones
  std::vector<OpDigest> ops;
  size_t cases_run = 0;
  size_t cases_differing = 0;
  size_t cases_skipped = 0;
  size_t answers_changed = 0;   // cases
  size_t distinct_answers = 1;  // of the probe that has most
  std::vector<ProbeRow> probes;
  std::optional<LoadFigures> load;
  std::vector<Rate> rates;
  std::vector<RankFigures> ranks;
  std::optional<SweepRow> sweep;
  std::vector<Finding> findings;
  std::vector<AxisRow> axes;
  std::vector<CaseRow> cases;
};

struct Shard {
  size_t index = 1;  // from 1
  size_t count = 1;
};

struct Record {
  int format = kRecordFormat;
  int numerics = kNumericsVersion;
  std::string version = COBATCH_VERSION;
  std::string isa;
  std::string suite;  // a hash of the selected rows, which all shards share
  Shard shard;
  bool partial = false;
  std::vector<std::string> gaps;  // what a partial record lacks
  std::vector<Result> results;

  void mark_partial(std::string gap) {
    partial = true;
    gaps.push_back(std::move(gap));
  }
};

std::string to_json(const Record& record);
Record read_record(const std::filesystem::path& path);

// One line of JSON, to pass a result between processes.
std::string to_line(const Result& result);
Result result_from_line(std::string_view line);

// Joins shards and separate runs. A missing shard makes the record partial.
Record merge(std::vector<Record> records);

}  // namespace cobatch
