// The result of a run. Every report is a pure function of it. docs/results.md describes the fields.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/rows.h"
#include "engine/numerics/contract.h"
#include "harness/scenario/verdict.h"

namespace cobatch {

constexpr int kRecordFormat = 1;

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
};

struct AxisRow {
  std::string name;
  std::vector<std::string> values;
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
  size_t distinct_answers = 1;  // counting the one alone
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

// One engine on one scenario.
struct Result {
  std::string scenario;
  std::string title;
  size_t line = 0;
  std::string engine;
  std::string model;
  bool seeded = false;

  Verdict verdict = Verdict::kInconclusive;
  std::vector<Cause> causes;  // in the order found
  Depth depth = Depth::kNone;
  std::vector<Verdict> expected;
  bool passed = false;
  std::vector<std::string> failures;  // why it did not pass
  std::vector<std::string> remarks;   // why it is inconclusive, what was skipped, what else to know

  std::string hash;
  std::string answer_hash;
  size_t cases_run = 0;
  size_t cases_differing = 0;
  size_t cases_skipped = 0;
  size_t answers_changed = 0;   // cases
  size_t distinct_answers = 1;  // of the probe that has most
  std::vector<ProbeRow> probes;
  std::optional<LoadFigures> load;
  std::vector<Rate> rates;
  std::optional<SweepRow> sweep;
  std::vector<Finding> findings;
  std::vector<AxisRow> axes;
  std::vector<CaseRow> cases;
};

struct Record {
  int format = kRecordFormat;
  int numerics = kNumericsVersion;
  std::string version = COBATCH_VERSION;
  std::string isa;
  std::vector<Result> results;
};

std::string to_json(const Record& record);

}  // namespace cobatch
