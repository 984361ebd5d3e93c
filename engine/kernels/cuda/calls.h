// The arguments of each kernel. Every pointer in them is to device memory. device/ has the kernels.
#pragma once

#include <cstdint>
#include <span>
#include <variant>

#include "engine/kernels/attention_rule.h"
#include "engine/kernels/kv_pages.h"
#include "engine/kernels/matrix.h"
#include "engine/numerics/pointwise.h"
#include "engine/numerics/reduce.h"
#include "engine/routing/dispatch.h"

namespace cobatch::cuda {

constexpr uint32_t kWarp = 32;
constexpr uint32_t kBlockThreads = 256;  // the most of any kernel
static_assert(kWarp == kSumLanes, "a warp's lanes are those of a row sum");

struct Grid {
  size_t blocks = 0;
  size_t threads = kBlockThreads;  // whole warps
  size_t shared_bytes = 0;
};

// [stack][outputs / 32][inputs / 8][32][8], padded with zeros. A thread owns an output and loads 8 terms of
// its chain at once, and a warp's loads are one run of 512 bytes. Codes take the place of operands, and their
// scales are [stack][outputs / 32][groups][32].
struct PackedWeights {
  static constexpr uint32_t kOctet = 8;
  static constexpr uint32_t kInputStep = 64;

  const uint8_t* data = nullptr;
  const uint8_t* scales = nullptr;
  MatrixShape shape;
  WeightFormat format{};

  constexpr size_t panels() const { return ceil_div(shape.outputs, kWarp); }
  constexpr size_t padded_inputs() const { return round_up(shape.inputs, kInputStep); }
  constexpr size_t panel_values() const { return kWarp * padded_inputs(); }
  constexpr size_t index(size_t matrix, size_t output, size_t input) const {
    return (matrix * panels() + output / kWarp) * panel_values() +
           (input / kOctet * kWarp + output % kWarp) * kOctet + input % kOctet;
  }
  constexpr size_t bytes_of(size_t values) const { return values / 2 * format.pair_bytes(); }

  constexpr size_t panel_scales() const {
    return format.coded() ? kWarp * format.groups(padded_inputs()) : 0;
  }
  constexpr size_t scale_index(size_t matrix, size_t output, uint32_t input) const {
    return (matrix * panels() + output / kWarp) * panel_scales() +
           input / static_cast<uint32_t>(format.group) * kWarp + output % kWarp;
  }
};

// Kernels with a thread for each value of y.

struct Embed {
  PackedWeights table;
  const Token* tokens;
  float scale;
  Rows y;
};

struct Unpack {
  PackedWeights weights;
  RowsOf<Bf16> y;  // [stack * outputs][inputs]
};

// Rounds rows to product operands. Columns beyond those of x get zeros.
template <class Operand>
struct Round {
  ConstRows x;
  const uint32_t* source;  // the row of x for each of y, or null for the same
  RowsOf<Operand> y;
};

struct Turn {
  Rows x;
  ConstRows angles;
  Rows y;  // the shape of the work alone: half as wide as x
};

struct Activate {
  Activation activation;
  ConstRows x;
  Rows y;
};

struct Combine {
  ConstRows slots;
  Dispatch::Tables dispatch;
  ConstRows shared;
  ConstRows shared_gate;
  Rows y;
};

struct GatherUses {
  ConstRows slots;
  const Dispatch::Use* uses;
  Rows y;
};

struct Add {
  ConstRows x;
  float scale;
  Rows y;
};

struct Scale {
  Scaling scaling;
  float by;
  Rows y;
};

struct Clear {
  Rows y;
};

struct StoreKv {
  ConstRows y;  // the keys
  ConstRows values;
  const Segment* const* segments;  // of each row; null for padding
  KvPages cache;
};

struct LoadKv {
  KvPages cache;
  Segment segment;
  size_t first_position;
  RowsOf<Bf16> y;
};

// Kernels whose threads work together.

// A block for each run of columns.
struct RmsNorm {
  ConstRows x;
  std::span<const float> weight;
  float epsilon;
  Rows y;
};

// A block for each tile: some rows of one matrix of the stack, by some outputs.
struct Product {
  ConstRows x;
  const uint32_t* source = nullptr;  // the row of x for each of y, unless it is the same
  const uint32_t* starts = nullptr;  // [stack + 1] rows of y, unless there is a single matrix
  PackedWeights weights{};
  const float* bias = nullptr;  // [stack][outputs]
  Rows y;
  uint32_t tile_rows = 0;
  uint32_t row_tiles = 0;  // at least as many as the matrices need together
};

// A tile has 32 outputs, and each warp takes other blocks of the summed axis.
struct FewRows : Product {
  static constexpr uint32_t kMaxRows = 8;

  static constexpr size_t shared_bytes(size_t warps, size_t rows) {
    return rows * (warps * (kProductBlock + kWarp) + kWarp) * sizeof(float);
  }
};

// x holds operands already, padded like the weights.
struct ManyRows : Product {
  static constexpr uint32_t kThreads = 128;
  static constexpr uint32_t kRows = 32;
  static constexpr uint32_t kPanels = 8;
  static constexpr uint32_t kDepth = 32;  // terms in a stage
  static constexpr uint32_t kStages = 3;

  struct alignas(16) Stage {
    Bf16 weights[kPanels][kDepth * kWarp];
    float x[kRows][kDepth];
  };
};

// The same two for coded weights. They are kernels of their own so that bf16 pays nothing for them.
struct CodedFewRows : FewRows {};
struct CodedManyRows : ManyRows {};

// Consecutive queries of one segment, counted token by token through the heads that share a head of the
// cache.
struct QueryTile {
  const Segment* segment;
  size_t first;
};

// A block for each tile and head of the cache. It takes the blocks of keys in turn, unless `splits` is set:
// then each has a block of its own, and MergeSplits follows.
struct Attend {
  static constexpr uint32_t kQueries = 16;

  struct alignas(16) Shared {
    float scores[kKeyBlock][kQueries + 4];  // padded to spread the rows over the banks
    const Bf16* values[kKeyBlock];
    SoftmaxTerms states[kQueries];
    Rescaling rescalings[kQueries];
    uint32_t unseen[kQueries];   // of the current block, a query sees the keys from here
    uint32_t visible[kQueries];  // up to here
  };
  static constexpr size_t shared_bytes(size_t head_dim) {
    return sizeof(Shared) + head_dim * kQueries * sizeof(float);
  }

  ConstRows queries;
  const QueryTile* tiles;
  KvPages cache;
  AttentionRule rule;
  uint32_t key_block;
  size_t splits;
  SoftmaxTerms* split_terms;  // [rows][heads][splits]
  float* split_outputs;       // [rows][heads][splits][value_dim]
  Rows y;
};

// A thread for each value of y.
struct MergeSplits : Attend {
  const Segment* const* segments;  // as in StoreKv
};

// A warp for each token.
struct ChooseExperts {
  static constexpr size_t kMaxExperts = 4096;  // what fits in the shared memory of every GPU

  static constexpr size_t shared_bytes(size_t experts, size_t groups) {
    return (experts + groups) * sizeof(uint64_t) + experts * sizeof(float);
  }

  Gate gate;
  ConstRows logits;
  std::span<const float> bias;
  std::span<const float> expert_scales;
  Bid* bids;  // [tokens][top_k]
};

// A block for each expert. Fills the tables as Dispatch::assign does.
struct AssignSlots {
  std::span<const Bid> bids;
  size_t top_k;
  size_t experts;
  uint32_t* expert_start;
  uint32_t* source;
  uint32_t* token_start;
  Dispatch::Use* uses;
};

using Call = std::variant<Embed, Unpack, Round<float>, Round<Bf16>, Turn, Activate, Combine, GatherUses, Add,
                          Scale, Clear, StoreKv, LoadKv, RmsNorm, FewRows, ManyRows, CodedFewRows,
                          CodedManyRows, Attend, MergeSplits, ChooseExperts, AssignSlots>;

// For a kernel with a thread for each value. A block stays within one row.
template <class T>
constexpr Grid grid_over(RowsOf<T> y) {
  return {y.count * ceil_div(y.width, kBlockThreads),
          y.width < kBlockThreads ? round_up(y.width, kWarp) : kBlockThreads};
}

}  // namespace cobatch::cuda
