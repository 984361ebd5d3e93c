// An op at one dtype and shape: its tensors, the values in them, and the right answer.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "harness/checks/kernel/stage.h"
#include "harness/checks/kernel/values.h"

namespace cobatch::kernel {

// Rows' values repeat with this period. It is prime, so no tile size lines up with it.
constexpr size_t kDistinctRows = 521;

// Sweeps start at multiples of this id.
constexpr size_t kSweepStride = 131;

// Every fourth row is plain random, with nothing built into it.
constexpr bool is_plain(size_t id) { return id % kDistinctRows % 4 == 3; }

// One row of a batch; for attention, one sequence.
struct Member {
  enum class Route : uint8_t { kSpread, kCrowded, kAway };

  size_t id = 0;
  Content content = Content::kOrdinary;
  Route route = Route::kSpread;
  size_t keys = 0;
  size_t queries = 1;  // its rows of output
};

// Where the sums of one output row find their terms, each of which is multiplied by a value of `factors`.
struct SumLayout {
  size_t factors = 0;  // tensor numbers
  size_t terms = 0;
  size_t first = 0;  // term t of output c is at first + c * output_stride + t * term_stride
  size_t output_stride = 0;
  size_t term_stride = 0;
};

class Problem {
 public:
  struct Traits {
    size_t cost = 0;       // of one row, roughly in multiply-adds
    size_t terms = 0;      // in the longest sum
    size_t witnesses = 0;  // rows that it takes to be sure of seeing a change of order
    bool has_products = false;
    bool has_experts = false;
    size_t keys = 0;  // of a long sequence, if the op has sequences
  };

  Problem(Call call, Traits traits) : call_(std::move(call)), traits_(traits), pools_(call_.tensors.size()) {}
  virtual ~Problem() = default;

  const Call& blank_call() const { return call_; }
  const Traits& traits() const { return traits_; }

  virtual void fill_weights(const std::vector<Tensor>&) const {}

  // Places and fills the inputs. It may reorder the members and settle their lengths.
  virtual void lay_out(std::vector<Member>& members, Stage& stage);

  // One row of all outputs, side by side. Empty if there is no definition to hold the kernel to.
  virtual std::vector<Exact> expect(const Call& call, size_t row) const = 0;

  virtual std::optional<SumLayout> sum_layout(const Call&, size_t) const { return std::nullopt; }

 protected:
  virtual void draw_row(size_t tensor, size_t id, Random random, std::span<float> values) const = 0;

  // Places an input and fills it, a row for each member.
  void lay_rows(size_t tensor, const std::vector<Member>& members, Stage& stage);

  // Fills consecutive rows of a tensor from the ids that start at `id`.
  void copy_rows(size_t tensor, size_t id, size_t count, Content content, const Tensor& target, size_t row);

  // Row `id` of a tensor is row id % period of this.
  void set_pool(size_t tensor, std::vector<std::byte> rows) { pools_[tensor] = std::move(rows); }
  virtual size_t period(size_t) const { return kDistinctRows; }

 private:
  Call call_;
  Traits traits_;
  std::vector<std::vector<std::byte>> pools_;  // one per tensor, drawn on first use
};

// The arrays of a row-wise function. An input without rows of its own gets random ones.
struct RowwiseArray {
  Role role = Role::kInPlace;
  Dtype dtype = Dtype::kF32;
  size_t width = 0;
  std::vector<std::byte> rows;
};

std::unique_ptr<Problem> make_product(Op op, Dtype dtype, const Shape& shape);
std::unique_ptr<Problem> make_moe(Dtype dtype, const Shape& shape);
std::unique_ptr<Problem> make_reduction(Op op, Dtype dtype, const Shape& shape);
std::unique_ptr<Problem> make_attention(Dtype dtype, const Shape& shape);
std::unique_ptr<Problem> make_rowwise(Dtype dtype, const std::vector<RowwiseArray>& arrays);

}  // namespace cobatch::kernel
