#include <cmath>

#include "engine/numerics/reduce.h"
#include "tests/support/catch.h"
#include "tests/support/draws.h"

namespace cobatch {
namespace {

double ulps(float value, double exact) {
  return std::abs(value - exact) / std::ldexp(1.0, std::ilogb(exact) - 23);
}

TEST_CASE("operands round to nearest, ties to even") {
  CHECK(to_operand(float_of(0x3f808000)) == 0x3f80);
  CHECK(to_operand(float_of(0x3f818000)) == 0x3f82);
  CHECK(to_operand(float_of(0x3f808001)) == 0x3f81);
  CHECK(to_operand(float_of(0x7f7fffff)) == 0x7f80);
  CHECK(std::isnan(widen(to_operand(float_of(0x7f800001)))));
  CHECK(std::isnan(widen(to_operand(float_of(0xffffffff)))));
}

TEST_CASE("operands below 2^-55 become +0, after rounding") {
  CHECK(widen(to_operand(0x1p-55F)) == 0x1p-55F);
  CHECK(widen(to_operand(0x1.ffp-56F)) == 0x1p-55F);
  CHECK(to_operand(-0x1.fep-56F) == 0);
}

TEST_CASE("every binary16 value widens exactly") {
  size_t wrong = 0;
  for (uint32_t half = 0; half < 0x7c00; ++half) {
    const int exponent = static_cast<int>(half >> 10);
    const double exact = std::ldexp((half & 0x3ffU) + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
    wrong += widen_half(half) == exact && widen_half(half | 0x8000U) == -exact ? 0 : 1;
  }
  CHECK(wrong == 0);
  CHECK(widen_half(0x7c00) == math::kInfinity);
  CHECK(std::isnan(widen_half(0x7e00)));
}

TEST_CASE("exp, log and sincos keep their stated bounds") {
  Draws draws(1);
  double exp_error = 0;
  double log_error = 0;
  double turn_error = 0;
  for (int i = 0; i < 100'000; ++i) {
    const float x = 87 * draws.value();
    exp_error = std::max(exp_error, ulps(math::exp(x), std::exp(double{x})));
    const float positive = i % 2 == 0 ? math::exp(x) : 1.25F + 0.7F * draws.value();
    if (positive != 1) log_error = std::max(log_error, ulps(math::log(positive), std::log(double{positive})));
    const float angle = std::ldexp(draws.value(), i % 25);
    const math::SinCos turn = math::sincos(angle);
    turn_error = std::max({turn_error, std::abs(turn.sin - std::sin(double{angle})),
                           std::abs(turn.cos - std::cos(double{angle}))});
  }
  CHECK(exp_error <= 2);
  CHECK(log_error <= 3);
  CHECK(turn_error <= 0x1p-24);
}

TEST_CASE("exp is exact at its edges") {
  CHECK(math::exp(0) == 1);
  CHECK(math::exp(-math::kInfinity) == 0);
  CHECK(math::exp(-1e30F) == 0);
  CHECK(math::exp(100) == math::kInfinity);
  CHECK(std::isnan(math::exp(std::nanf(""))));
  CHECK(math::silu(-200) == 0);
}

TEST_CASE("a row sum has 32 lanes and one tree") {
  // A 1 is lost if it meets the big term before that term is cancelled.
  const auto sum_with = [](size_t cancel, size_t one) {
    std::vector<float> row(70);
    row[0] = 0x1p30F;
    row[cancel] = -0x1p30F;
    row[one] = 1;
    return row_sum(row);
  };
  CHECK(sum_with(32, 1) == 1);
  CHECK(sum_with(64, 32) == 0);
  CHECK(sum_with(16, 8) == 1);
  CHECK(sum_with(8, 16) == 0);
  CHECK(sum_with(1, 2) == 0);
}

TEST_CASE("random bits are SplitMix64's") {
  CHECK(Random(0).bits(0) == 0xe220a8397b1dcdafU);
  CHECK(Random(0).bits(1) == 0x6e789e6aa1b965f4U);
}

}  // namespace
}  // namespace cobatch
