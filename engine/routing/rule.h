// The options of the one routing procedure. docs/routing.md gives its steps.
#pragma once

#include <cstdint>

#include "engine/base/names.h"
#include "engine/routing/capacity.h"

namespace cobatch {

enum class Score : uint8_t { kSoftmax, kSigmoid };
constexpr auto enum_names(Score) { return spellings("softmax", "sigmoid"); }

// When a token's weights are divided by their sum, relative to the drop.
enum class Norm : uint8_t { kNone, kBefore, kAfter };
constexpr auto enum_names(Norm) { return spellings("none", "before", "after"); }

// Which tokens share slots. kRequest counts along one request's positions, across steps. Under kRank
// each rank has an equal run of the step's tokens.
enum class Scope : uint8_t { kBatch, kSequence, kChunk, kRequest, kRank };
constexpr auto enum_names(Scope) { return spellings("batch", "sequence", "chunk", "request", "rank"); }

// Which experts share slots. Under kRank those of one rank put theirs together.
enum class Budget : uint8_t { kExpert, kRank };
constexpr auto enum_names(Budget) { return spellings("expert", "rank"); }

enum class Layout : uint8_t { kSequenceMajor, kTimeMajor };
constexpr auto enum_names(Layout) { return spellings("sequence-major", "time-major"); }

// kChoiceMajor serves every token's first choice before any second choice.
enum class Sweep : uint8_t { kChoiceMajor, kTokenMajor };
constexpr auto enum_names(Sweep) { return spellings("choice-major", "token-major"); }

// Who wins a contested slot.
enum class Priority : uint8_t { kPosition, kReverse, kTop1, kWeight, kRandom };
constexpr auto enum_names(Priority) { return spellings("position", "reverse", "top1", "weight", "random"); }

enum class Padding : uint8_t { kCompete, kSkip };
constexpr auto enum_names(Padding) { return spellings("compete", "skip"); }

enum class SecondExpert : uint8_t { kBest, kSampled, kThinned };
constexpr auto enum_names(SecondExpert) { return spellings("best", "sampled", "thinned"); }

// Which tokens reach which experts. All but the first lie outside the procedure, and take no capacity limit.
enum class Design : uint8_t {
  kTokenChoice,
  kSoftSequence,
  kSoftBatch,
  kDepths,
  kDepthsCausal,
  kOncePerRequest
};
constexpr auto enum_names(Design) {
  return spellings("token-choice", "soft-moe", "soft-moe-batch", "mixture-of-depths",
                   "mixture-of-depths-causal", "once-per-request");
}

// How one token scores and ranks the experts. It looks at no other token.
struct Gate {
  size_t top_k = 0;
  Score score = Score::kSoftmax;
  Norm norm = Norm::kNone;
  size_t groups = 1;          // equal runs of experts
  size_t kept_groups = 1;     // a token chooses only within this many of them
  size_t group_best = 1;      // a group's score is the sum of this many of its best experts
  float scale = 1.0F;         // applied to the weights last
  bool ranks_logits = false;  // without a bias; large logits all have a sigmoid of 1
};

struct RoutingRule {
  Gate gate;
  size_t spare_tries = 0;       // experts that a token may ask beyond its top k
  bool experts_choose = false;  // every token asks every expert and keeps all that take it
  Capacity capacity{};
  Scope scope = Scope::kBatch;
  size_t group_size = 1;  // tokens under Scope::kChunk, sequences under Scope::kSequence
  Layout layout = Layout::kSequenceMajor;
  Sweep sweep = Sweep::kTokenMajor;
  Priority priority = Priority::kPosition;
  Padding padding = Padding::kCompete;
  SecondExpert second_expert = SecondExpert::kBest;
  float thinning = 0.2F;  // a thinned second expert is asked with probability weight / thinning
  uint64_t seed = 0;
  float bias_update = 0.0F;  // how far each step moves an expert's bias toward an even load
  Design design = Design::kTokenChoice;
  double depth_share = 0.125;  // of a prompt's tokens that enter a Mixture of Depths layer
  Budget budget = Budget::kExpert;

  bool is_soft() const { return design == Design::kSoftSequence || design == Design::kSoftBatch; }
  bool counts_by_rank() const {
    return capacity.limited() && (scope == Scope::kRank || budget == Budget::kRank);
  }
  bool skips_layers() const { return design == Design::kDepths || design == Design::kDepthsCausal; }

  size_t tries(size_t experts) const { return experts_choose ? experts : gate.top_k + spare_tries; }
  size_t most_kept(size_t experts) const { return experts_choose ? experts : gate.top_k; }
};

}  // namespace cobatch
