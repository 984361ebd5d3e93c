// Products that wait for arithmetic. A tile of 32 rows by 256 outputs passes through shared memory in three
// stages, and a thread keeps the chains of 16 rows by 4 outputs in registers. An expert's last tile is seldom
// full, so rows come in groups of 4, dealt in turn to two pairs of warps, and absent groups cost nothing.
#pragma once

#include <concepts>

#include "engine/kernels/cuda/device/tiles.h"

namespace cobatch::cuda {

class TileWorker {
 public:
  COBATCH_DEVICE TileWorker(const ManyRows& call, Tile tile)
      : call_(call), tile_(tile), first_panel_(block_index() / call.row_tiles * ManyRows::kPanels) {
    weights_ = operands_of(call.weights) + call.weights.index(tile.matrix, first_panel_ * kWarp, 0);
    panels_ = least<uint32_t>(ManyRows::kPanels, call.weights.panels() - first_panel_);
    x_ = input_row(call, tile, thread_index() / kThreadsInRow);
  }

  // A panel beyond the matrix repeats its last one, and is never stored.
  template <bool kCoded>
  COBATCH_DEVICE void start_stage(ManyRows::Stage& stage, uint32_t start) const {
    const uint32_t piece = thread_index() * kOctet;
    COBATCH_UNROLL((kCoded ? 1 : ManyRows::kPanels))
    for (uint32_t panel = 0; panel < ManyRows::kPanels; ++panel) {
      const uint32_t own = least(panel, panels_ - 1);
      if constexpr (kCoded) {  // widened on the way, so the copy cannot run in the background
        const CodedOctet codes =
            CodedOctet::at(call_.weights, tile_.matrix, (first_panel_ + own) * kWarp + lane_index(),
                           start + warp_index() * kOctet);
        store_wide(&stage.weights[panel][piece], codes.pairs(call_.weights.format.encoding));
      } else {
        start_copy(&stage.weights[panel][piece],
                   weights_ + own * call_.weights.panel_values() + start * kWarp + piece);
      }
    }
    COBATCH_UNROLL()
    for (uint32_t half = 0; half < 2; ++half) {
      const uint32_t term = (half * kThreadsInRow + thread_index() % kThreadsInRow) * 4;
      start_copy(&stage.x[thread_index() / kThreadsInRow][term], x_ + start + term);
    }
  }

  COBATCH_DEVICE void multiply(const ManyRows::Stage& stage) {
    COBATCH_UNROLL(1)
    for (uint32_t term = 0; term < ManyRows::kDepth; term += kOctet) {
      Octet weights[kOutputs];
      COBATCH_UNROLL()
      for (uint32_t i = 0; i < kOutputs; ++i) {
        weights[i] = Octet::of_pairs(
            load<Wide<uint32_t>>(&stage.weights[panel_of(i)][term * kWarp + lane_index() * kOctet]));
      }
      COBATCH_UNROLL()
      for (uint32_t group = 0; group < kRows; group += kGroup) {
        if (row_in_tile(group) >= tile_.rows) break;
        COBATCH_UNROLL()
        for (uint32_t row = group; row < group + kGroup; ++row) {
          const Octet x = Octet::of_floats(&stage.x[row_in_tile(row)][term]);
          COBATCH_UNROLL()
          for (uint32_t i = 0; i < kOutputs; ++i)
            chains_[row][i] = extend_chain(chains_[row][i], x, weights[i]);
        }
      }
    }
  }

  COBATCH_DEVICE void end_block() {
    COBATCH_UNROLL()
    for (uint32_t i = 0; i < kRows * kOutputs; ++i) {
      totals_[i / kOutputs][i % kOutputs] += chains_[i / kOutputs][i % kOutputs];
      chains_[i / kOutputs][i % kOutputs] = 0.0F;
    }
  }

  COBATCH_DEVICE void store() const {
    COBATCH_UNROLL()
    for (uint32_t i = 0; i < kRows * kOutputs; ++i) {
      store_output(call_, tile_, row_in_tile(i / kOutputs),
                   (first_panel_ + panel_of(i % kOutputs)) * kWarp + lane_index(),
                   totals_[i / kOutputs][i % kOutputs]);
    }
  }

 private:
  static constexpr uint32_t kRows = ManyRows::kRows / 2;
  static constexpr uint32_t kOutputs = ManyRows::kPanels / 2;
  static constexpr uint32_t kGroup = 4;
  static constexpr uint32_t kThreadsInRow = ManyRows::kThreads / ManyRows::kRows;
  static_assert(ManyRows::kThreads == 4 * kWarp && ManyRows::kThreads * kOctet == ManyRows::kDepth * kWarp &&
                kThreadsInRow * 8 == ManyRows::kDepth);

  static COBATCH_DEVICE uint32_t row_in_tile(uint32_t row) {
    return (row / kGroup * 2 + warp_index() / 2) * kGroup + row % kGroup;
  }
  static COBATCH_DEVICE uint32_t panel_of(uint32_t output) { return warp_index() % 2 * kOutputs + output; }

  const ManyRows& call_;
  Tile tile_;
  uint32_t first_panel_;
  uint32_t panels_;
  const Bf16* weights_;
  const float* x_;  // the row that this thread helps to copy
  float chains_[kRows][kOutputs] = {};
  float totals_[kRows][kOutputs] = {};
};

template <std::derived_from<ManyRows> Kernel>
COBATCH_DEVICE void run(const Kernel& call, std::byte* shared) {
  constexpr uint32_t kDepth = ManyRows::kDepth;
  constexpr uint32_t kStages = ManyRows::kStages;
  static_assert(kStages == 3, "await_older_copies leaves one stage in flight");
  static_assert(kProductBlock % kDepth == 0 && PackedWeights::kInputStep % kDepth == 0);
  const Tile tile = find_tile(call);
  if (tile.rows == 0) return;
  auto* stages = reinterpret_cast<ManyRows::Stage*>(shared);
  const uint32_t steps = ceil_div(call.weights.shape.inputs, kDepth);
  TileWorker worker(call, tile);
  const auto start_stage = [&](uint32_t step) {
    if (step < steps)
      worker.start_stage<std::is_same_v<Kernel, CodedManyRows>>(stages[step % kStages], step * kDepth);
    commit_copies();
  };
  start_stage(0);
  start_stage(1);
  for (uint32_t step = 0; step < steps; ++step) {
    await_older_copies();
    sync_block();  // this stage has arrived, and the one before it is free
    start_stage(step + 2);
    worker.multiply(stages[step % kStages]);
    if ((step + 1) % (kProductBlock / kDepth) == 0 || step + 1 == steps) worker.end_block();
  }
  worker.store();
}

}  // namespace cobatch::cuda
