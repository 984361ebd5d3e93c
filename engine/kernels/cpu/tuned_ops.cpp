// Divides products and attention into tasks. Tasks split outputs only, so no division changes a bit.
#include <vector>

#include "engine/kernels/cpu/attention.h"
#include "engine/kernels/cpu/isa.h"
#include "engine/kernels/cpu/panel_product.h"
#include "engine/kernels/host/rowwise_ops.h"

COBATCH_BEGIN_TARGET
namespace cobatch::COBATCH_TARGET {
namespace {

struct Vectorised {
  template <class Body>
  [[gnu::flatten]] static void call(const Body& body, size_t row) {
    body(row);
  }
};

// Rows that meet one matrix of a stack. A block's rows and sums should fit in the second-level cache.
struct RowBlock {
  static constexpr size_t kMaxRows = 96;

  size_t matrix;
  size_t first_row;
  size_t rows;
  SumOrder order;
};

// An output too large for the caches is written past them, which spares reading its lines first. Such
// stores need no fence of their own: the locked instruction with which a thread leaves its team is one.
bool is_streamed(ConstRows y) {
  constexpr size_t kCachedValues = size_t{1} << 20;
  return y.count * y.width > kCachedValues && y.stride % kLanes == 0 &&
         reinterpret_cast<uintptr_t>(y.data) % sizeof(Vector) == 0;
}

void multiply_block(std::span<const Operand* const> x, const RowBlock& block, const PanelMatrix& weights,
                    size_t panel, Panel upcoming, std::span<const float> bias, Rows y) {
  const size_t first_output = panel * kPanelWidth;
  const size_t outputs = std::min(kPanelWidth, y.width - first_output);
  const bool streamed = outputs == kPanelWidth && is_streamed(y);
  // Many rows of y may share cache sets, which matters if their sums are taken up again for another block.
  const bool in_place = outputs == kPanelWidth && !streamed &&
                        (block.rows <= kTileRows || 2 * weights.pairs() <= block.order.block);
  alignas(kCacheLine) float staged[RowBlock::kMaxRows][kPanelWidth];
  const Rows own = y.rows(block.first_row, block.rows).columns(first_output, outputs);
  const Rows sums = in_place ? own : Rows{staged[0], own.count, outputs, kPanelWidth};
  multiply_panel({x.subspan(block.first_row, block.rows), weights.panel(block.matrix, panel), weights.pairs(),
                  outputs, block.order, sums.data, sums.stride, upcoming});
  for (size_t row = 0; row < own.count; ++row) {
    float* sum = sums[row].data();
    if (!bias.empty()) {
#pragma omp simd
      for (size_t i = 0; i < outputs; ++i) sum[i] += bias[block.matrix * y.width + first_output + i];
    }
    if (streamed) {
      for (size_t i = 0; i < kPanelWidth; i += kLanes)
        hn::Stream(hn::Load(Floats(), sum + i), Floats(), &own[row][i]);
    } else if (!in_place) {
      std::copy_n(sum, outputs, own[row].data());
    }
  }
}

void round_row(std::span<const float> row, Operand* out) { make_operands(row, out); }

}  // namespace
}  // namespace cobatch::COBATCH_TARGET
COBATCH_END_TARGET

namespace cobatch::COBATCH_TARGET {
namespace {

class TunedOps final : public RowwiseOps<Vectorised> {
 public:
  using RowwiseOps::RowwiseOps;

  void matmul(ConstRows x, const Matrix& weights, std::span<const float> bias, Rows y) override {
    const RowsOf<const Operand> operands = round_rows(x);
    rows_.resize(x.count);
    for (size_t row = 0; row < x.count; ++row) rows_[row] = operands[row].data();
    const uint32_t starts[] = {0, static_cast<uint32_t>(x.count)};
    multiply(starts, PanelMatrix::of(weights), bias, y);
  }

  void expert_matmul(ConstRows x, ExpertInput input, const Dispatch& dispatch, const Matrix& weights,
                     std::span<const float> bias, Rows y) override {
    const RowsOf<const Operand> operands = round_rows(x);
    rows_.resize(dispatch.slots());
    for (size_t slot = 0; slot < dispatch.slots(); ++slot) {
      rows_[slot] = operands[input == ExpertInput::kTokens ? dispatch.source[slot] : slot].data();
    }
    multiply(dispatch.expert_start, PanelMatrix::of(weights), bias, y);
  }

  void attention(ConstRows queries, std::span<const Segment> segments, const KvPages& cache,
                 const AttentionRule& rule, Rows y) override {
    clear_padding(segments, y);
    const size_t group = queries.width / cache.shape.width();
    const size_t heads = std::min(group, Attender::kMaxQueries);
    const size_t tokens = Attender::kMaxQueries / heads;
    tasks_.clear();
    size_t cost = 0;
    for (const Segment& segment : segments) {
      cost += 4 * segment.rows * (segment.cached + segment.rows - rule.sight.first_key(segment.cached)) *
              queries.width;
      for (size_t kv_head = 0; kv_head < cache.shape.heads; ++kv_head) {
        for (size_t head = 0; head < group; head += heads) {
          for (size_t token = 0; token < segment.rows; token += tokens) {
            tasks_.push_back({&segment, kv_head, kv_head * group + head, std::min(heads, group - head), token,
                              std::min(tokens, segment.rows - token)});
          }
        }
      }
    }
    attenders_.resize(team().size());
    const AttentionCall call{queries, cache, rule, key_block(mode(), queries.count), y};
    team().run(tasks_.size(), cost,
               [&](size_t task, size_t thread) { attenders_[thread].run(call, tasks_[task]); });
  }

 private:
  RowsOf<const Operand> round_rows(ConstRows x) {
    const size_t stride = round_up(x.width, 64) + 32;  // keeps the rows in different cache sets
    const size_t bytes = x.count * stride * sizeof(Operand);
    if (operands_.bytes() < bytes) operands_ = host_buffer(bytes);
    const RowsOf<Operand> rounded{operands_.as<Operand>(), x.count, x.width, stride};
    for_rows(x, [=](size_t row) { round_row(x[row], rounded[row].data()); });
    return rounded;
  }

  // Matrix m of the stack multiplies rows_[starts[m]] up to rows_[starts[m + 1]].
  void multiply(std::span<const uint32_t> starts, const PanelMatrix& weights, std::span<const float> bias,
                Rows y) {
    const MatrixShape& shape = weights.shape();
    blocks_.clear();
    for (size_t matrix = 0; matrix < shape.stack; ++matrix) {
      const size_t rows = starts[matrix + 1] - starts[matrix];
      size_t row = starts[matrix];
      for (size_t left = ceil_div(rows, RowBlock::kMaxRows); left > 0; --left) {
        const size_t height =
            std::min(starts[matrix + 1] - row, round_up(ceil_div(starts[matrix + 1] - row, left), kTileRows));
        blocks_.push_back({matrix, row, height, product_order(mode(), rows, shape.inputs)});
        row += height;
      }
    }
    const size_t panels = weights.panels();
    const size_t items = blocks_.size() * panels;
    const size_t cost = (rows_.size() + 4 * blocks_.size()) * shape.outputs * shape.inputs;  // with the loads
    team().run(items, cost, [&](size_t item, size_t) {
      const size_t next = std::min(item + 1, items - 1);
      multiply_block(rows_, blocks_[item / panels], weights, item % panels,
                     weights.panel(blocks_[next / panels].matrix, next % panels), bias, y);
    });
  }

  Buffer operands_;
  std::vector<const Operand*> rows_;
  std::vector<RowBlock> blocks_;
  std::vector<AttentionTask> tasks_;
  std::vector<Attender> attenders_;  // one per thread
};

}  // namespace
}  // namespace cobatch::COBATCH_TARGET

template <>
std::unique_ptr<cobatch::Ops> cobatch::make_tuned_ops<cobatch::Isa::COBATCH_ISA>(KernelMode mode, Team team) {
  return std::make_unique<COBATCH_TARGET::TunedOps>(mode, team);
}
