#include <cmath>
#include <numbers>

#include "engine/kernels/cpu/isa.h"
#include "tests/support/catch.h"
#include "tests/support/draws.h"

namespace cobatch {
namespace {

constexpr size_t kRows = 3;

// `op` fills [kRows][width] on every instruction set with the same bits, each within `tolerance` of `exact`.
void check_op(size_t width, FunctionRef<void(Ops&, Rows)> op, FunctionRef<double(size_t, size_t)> exact,
              double tolerance) {
  std::vector<float> expected;
  for (const Isa isa : available_isas()) {
    std::vector<float> y(kRows * width);
    op(*make_cpu_ops(isa, KernelMode::kInvariant, Team(2, true)), {y.data(), kRows, width});
    if (isa == Isa::kScalar) expected = y;
    CHECK(bits(y) == bits(expected));
  }
  size_t inaccurate = 0;
  for (size_t i = 0; i < expected.size(); ++i)
    inaccurate += std::abs(expected[i] - exact(i / width, i % width)) <= tolerance ? 0 : 1;
  CHECK(inaccurate == 0);
}

TEST_CASE("row-wise ops give the same bits everywhere, and are accurate") {
  const size_t width = GENERATE(1, 7, 32, 33, 777);
  CAPTURE(width);
  Draws draws(width);
  const std::vector<float> values = draws.values(kRows * 2 * width);
  const ConstRows x{values.data(), kRows, 2 * width};
  const std::vector<float> weight = draws.values(2 * width * kRows);

  SECTION("rms_norm, per head") {
    const auto exact = [&](size_t row, size_t i) {
      double squares = 0;
      for (const double value : x[row].subspan(i / width * width, width)) squares += value * value;
      return x[row][i] / std::sqrt(squares / static_cast<double>(width) + 1e-3) * weight[i % width];
    };
    check_op(
        2 * width, [&](Ops& ops, Rows y) { ops.rms_norm(x, std::span(weight).first(width), 1e-3F, y); },
        exact, 1e-6);
  }
  SECTION("swiglu") {
    const auto exact = [&](size_t row, size_t i) {
      return x[row][i] / (1 + std::exp(-double{x[row][i]})) * x[row][width + i];
    };
    check_op(width, [&](Ops& ops, Rows y) { ops.activate(Activation::kSilu, x, y); }, exact, 3e-7);
  }
  SECTION("the other activations, and the soft cap") {
    std::vector<float> large = values;
    for (float& value : large) value *= 20;
    const ConstRows z{large.data(), kRows, 2 * width};
    const auto gelu = [&](size_t row, size_t i) {
      const double gate = z[row][i];
      return gate / 2 *
             (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (gate + 0.044715 * gate * gate * gate))) *
             z[row][width + i];
    };
    check_op(width, [&](Ops& ops, Rows y) { ops.activate(Activation::kGelu, z, y); }, gelu, 5e-5);
    const auto clamped = [&](size_t row, size_t i) {
      const double gate = std::min(z[row][i], 7.0F);
      return gate / (1 + std::exp(-1.702 * gate)) * (std::clamp(z[row][width + i], -7.0F, 7.0F) + 1);
    };
    check_op(width, [&](Ops& ops, Rows y) { ops.activate(Activation::kClampedSilu, z, y); }, clamped, 2e-5);
    const auto cap = [&](Ops& ops, Rows y) {
      ops.add(z, 1, y);
      ops.scale(Scaling::kSoftCap, y, 5);
    };
    check_op(2 * width, cap, [&](size_t row, size_t i) { return 5 * std::tanh(z[row][i] / 5.0); }, 2e-6);
  }
  SECTION("rope") {
    const ConstRows angles{weight.data(), kRows, 2 * width};
    const auto exact = [&](size_t row, size_t i) {
      const double other = i < width ? -x[row][i + width] : x[row][i - width];
      return double{x[row][i]} * angles[row][i % width] + other * angles[row][width + i % width];
    };
    const auto op = [&](Ops& ops, Rows y) {
      ops.add(x, 1, y);
      ops.rope(y, angles);
    };
    check_op(2 * width, op, exact, 3e-7);
  }
  SECTION("combine") {
    const Dispatch dispatch{{}, {}, {0, 0, 1, 3}, {{0, 0, 0.5F}, {0, 1, 0.3F}, {1, 2, 0.7F}}};
    const ConstRows shared = x.columns(width, width);
    const auto exact = [&](size_t row, size_t i) {
      double sum = shared[row][i] / (1 + std::exp(-double{weight[row]}));
      for (const Dispatch::Use& use : dispatch.uses_of(row)) sum += double{use.weight} * x[use.slot][i];
      return sum;
    };
    check_op(
        width,
        [&](Ops& ops, Rows y) {
          ops.combine(x.columns(0, width), dispatch, shared, {weight.data(), kRows, 1}, y);
        },
        exact, 3e-7);
  }
}

}  // namespace
}  // namespace cobatch
