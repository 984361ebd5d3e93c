#include "harness/checks/kernel/accuracy.h"

#include <algorithm>
#include <cmath>

namespace cobatch::kernel {
namespace {

// The largest relative error of one rounding.
double roundoff(Dtype dtype) {
  return dtype == Dtype::kBf16 ? 0x1p-8 : dtype == Dtype::kF16 ? 0x1p-11 : 0x1p-24;
}

// Allows any order of fp32 additions, operands and partial sums in the narrowest dtype (at about ten standard
// deviations), and the rounding of the result.
double allowance(const Exact& exact, Dtype dtype, double operand_roundoff, size_t terms) {
  if (!is_float(dtype)) return 0.5;
  const double underflow = dtype == Dtype::kF16 ? 0x1p-21 : 0x1p-55;
  return exact.spread * (6 * operand_roundoff + static_cast<double>(terms + 16) * roundoff(Dtype::kF32)) +
         2 * roundoff(dtype) * std::abs(exact.value) + underflow;
}

// The first and last rows, where tiles are partial, and a spread of others.
std::vector<size_t> rows_to_judge(size_t rows, size_t cost) {
  const size_t wanted = std::clamp<size_t>(2'000'000 / cost, 3, 32);
  std::vector<size_t> chosen(std::min(rows, wanted));
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = rows <= wanted ? i : i * (rows - 1) / (wanted - 1);
  return chosen;
}

std::optional<Inaccuracy> find_non_finite(const Rig& rig) {
  for (size_t row = 0; row < rig.rows(); ++row) {
    const std::vector<float> values = rig.output(row);
    const auto bad = std::ranges::find_if(values, [](float value) { return !is_finite(value); });
    if (bad != values.end())
      return Inaccuracy{INFINITY, fmt::format("output {} of row {} is {}", bad - values.begin(), row, *bad)};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Inaccuracy> judge_accuracy(const Rig& rig, Dtype precision) {
  std::optional<Inaccuracy> worst = find_non_finite(rig);
  if (worst) return worst;
  const Problem::Traits& traits = rig.problem().traits();
  const double operand_roundoff =
      std::max(roundoff(rig.call().dtype), traits.has_products ? roundoff(precision) : 0);
  std::vector<Dtype> dtypes;
  for (const Tensor& tensor : rig.call().tensors) {
    if (tensor.is_written()) dtypes.insert(dtypes.end(), tensor.row_size(), tensor.dtype);
  }
  for (const size_t row : rows_to_judge(rig.rows(), traits.cost)) {
    const std::vector<float> got = rig.output(row);
    const std::vector<Exact> exact = rig.problem().expect(rig.call(), row);
    for (size_t i = 0; i < exact.size(); ++i) {
      const double allowed = allowance(exact[i], dtypes[i], operand_roundoff, traits.terms);
      const double error = std::abs(got[i] - exact[i].value) / allowed;
      if (worst && error <= worst->error) continue;
      worst = {
          error,
          fmt::format("output {} of row {} is {}, where float64 gives {:.9g} and rounding explains {:.2g}", i,
                      row, got[i], exact[i].value, allowed)};
    }
  }
  return worst;
}

}  // namespace cobatch::kernel
