#include <cmath>

#include "engine/kernels/cpu/isa.h"
#include "tests/support/catch.h"
#include "tests/support/coded.h"

namespace cobatch {
namespace {

constexpr float kGuard = -777;

struct Product {
  MatrixShape shape;
  std::vector<float> weights;
  std::vector<float> x;
  std::vector<float> bias{};
  const CodedWeights* coded = nullptr;  // in place of `weights`

  size_t rows() const { return x.size() / shape.inputs; }

  std::unique_ptr<Matrix> pack(Ops& ops) const {
    if (coded != nullptr) return ops.pack(coded->source());
    return ops.pack({shape, [&](size_t index, size_t output, std::span<Bf16> rows) {
                       const float* first = &weights[(index * shape.outputs + output) * shape.inputs];
                       for (size_t i = 0; i < rows.size(); ++i) rows[i] = to_operand(first[i]);
                     }});
  }

  // Each row is followed by a guard value.
  std::vector<float> run(Isa isa, KernelMode mode = KernelMode::kInvariant, size_t threads = 1) const {
    const auto ops = make_cpu_ops(isa, mode, Team(threads, true));
    std::vector<float> y(rows() * (shape.outputs + 1), kGuard);
    ops->matmul({x.data(), rows(), shape.inputs}, *pack(*ops), bias,
                {y.data(), rows(), shape.outputs, shape.outputs + 1});
    return y;
  }
};

Product draw_product(Draws& draws, size_t stack = 1) {
  const auto inputs = draws.one_of<size_t>({1, 2, 7, 64, 255, 256, 257, 515, 1100});
  const auto outputs = draws.one_of<size_t>({1, 15, 16, 17, 63, 64, 65, 130});
  const size_t rows =
      inputs * outputs < 5000 ? draws.one_of<size_t>({1, 17, 65, 97, 200}) : draws.between(1, 13);
  return {{outputs, inputs, stack},
          draws.values(stack * outputs * inputs),
          draws.values(rows * inputs),
          draws.values(draws.coin() ? outputs : 0)};
}

TEST_CASE("a product takes pairs odd first, in blocks of 256, and the bias last") {
  const Isa isa = GENERATE(from_range(available_isas()));
  const auto sum_with = [&](size_t big, size_t cancel, size_t one, float bias = 0) {
    Product product{{1, 600}, std::vector<float>(600, 1), std::vector<float>(600), {bias}};
    product.x[big] = 0x1p30F;
    product.x[cancel] = -0x1p30F;
    product.x[one] = 1;
    return product.run(isa)[0];
  };
  CHECK(sum_with(0, 3, 2) == 1);
  CHECK(sum_with(0, 2, 3) == 0);
  CHECK(sum_with(0, 255, 254) == 1);
  CHECK(sum_with(0, 257, 256) == 0);
  CHECK(sum_with(0, 256, 512) == 1);
  CHECK(sum_with(0, 512, 256) == 0);
  CHECK(sum_with(0, 599, 1, 0.5F) == 0.5F);
}

TEST_CASE("products give the scalar kernel's bits, and are accurate") {
  const uint64_t seed = GENERATE(range(0, 60));
  CAPTURE(seed);
  Draws draws(seed);
  const Product product = draw_product(draws);
  const KernelMode mode = draws.coin() ? KernelMode::kInvariant : KernelMode::kAdaptive;
  const std::vector<float> expected = product.run(Isa::kScalar, mode);
  for (const Isa isa : available_isas()) {
    CAPTURE(name_of(isa));
    CHECK(bits(product.run(isa, mode, draws.between(1, 8))) == bits(expected));
  }

  const auto [outputs, inputs, stack] = product.shape;
  size_t inaccurate = 0;
  for (size_t row = 0; row < product.rows(); ++row) {
    for (size_t output = 0; output < outputs; ++output) {
      double exact = product.bias.empty() ? 0 : product.bias[output];
      double magnitude = std::abs(exact);
      for (size_t i = 0; i < inputs; ++i) {
        const double term = double{widen(to_operand(product.x[row * inputs + i]))} *
                            widen(to_operand(product.weights[output * inputs + i]));
        exact += term;
        magnitude += std::abs(term);
      }
      const double bound = magnitude * 0x1p-24 * (2 + std::sqrt(static_cast<double>(inputs)));
      inaccurate += std::abs(expected[row * (outputs + 1) + output] - exact) <= bound ? 0 : 1;
    }
    inaccurate += expected[row * (outputs + 1) + outputs] == kGuard ? 0 : 1;
  }
  CHECK(inaccurate == 0);
}

TEST_CASE("an output that is written past the caches has the bits of its parts") {
  Draws draws(1);
  const MatrixShape shape{1040, 3};
  const Product product{shape, draws.values(shape.size()), draws.values(1100 * shape.inputs),
                        draws.values(shape.outputs)};
  const std::vector<float> expected = product.run(Isa::kScalar);
  for (const Isa isa : available_isas()) {
    const auto ops = make_cpu_ops(isa, KernelMode::kInvariant, Team(2));
    const Buffer buffer = ops->allocate(product.rows() * shape.outputs * sizeof(float));
    const Rows y{buffer.as<float>(), product.rows(), shape.outputs};
    ops->matmul({product.x.data(), product.rows(), shape.inputs}, *product.pack(*ops), product.bias, y);
    size_t wrong = 0;
    for (size_t row = 0; row < y.count; ++row)
      wrong += std::ranges::equal(y[row], std::span(expected).subspan(row * (y.width + 1), y.width)) ? 0 : 1;
    CHECK(wrong == 0);
  }
}

TEST_CASE("FP8 and MXFP4 weights give the bits of their bf16 expansion") {
  const uint64_t seed = GENERATE(range(0, 40));
  CAPTURE(seed);
  Draws draws(seed);
  Product product = draw_product(draws);
  if (seed % 2 == 0) product.x.resize(product.shape.inputs);
  const CodedWeights coded(draws, product.shape);
  product.weights = coded.values;
  const KernelMode mode = seed % 3 == 0 ? KernelMode::kAdaptive : KernelMode::kInvariant;
  const std::vector<float> expected = product.run(available_isas().back(), mode);
  product.coded = &coded;
  for (const Isa isa : available_isas()) {
    CAPTURE(name_of(isa), name_of(coded.format.encoding));
    CHECK(bits(product.run(isa, mode, 2)) == bits(expected));
  }
}

TEST_CASE("so do FP8 weights in blocks of many outputs, as checkpoints have them") {
  const uint64_t seed = GENERATE(range(0, 24));
  CAPTURE(seed);
  Draws draws(seed);
  Product product{{200, 300}, {}, draws.values((1 + seed % 2) * 300)};
  const CodedWeights coded(draws, product.shape, {Encoding::kFp8, seed % 3 == 0 ? 128U : 32U},
                           draws.one_of<size_t>({63, 64, 96, 128}));
  product.weights = coded.values;
  const std::vector<float> expected = product.run(available_isas().back());
  product.coded = &coded;
  for (const Isa isa : available_isas()) {
    CAPTURE(name_of(isa));
    CHECK(bits(product.run(isa)) == bits(expected));
  }
}

TEST_CASE("only adaptive products follow the number of rows") {
  Draws draws(1);
  const Product many{{64, 300}, draws.values(size_t{64} * 300), draws.values(size_t{70} * 300)};
  const auto first_row = [&](size_t rows, KernelMode mode) {
    Product some = many;
    some.x.resize(rows * 300);
    return bits(std::span<const float>(some.run(available_isas().back(), mode)).first(64));
  };
  for (const size_t rows : {2, 5, 17, 65}) {
    CHECK(first_row(rows, KernelMode::kInvariant) == first_row(1, KernelMode::kInvariant));
    CHECK(first_row(rows, KernelMode::kAdaptive) != first_row(rows - 1, KernelMode::kAdaptive));
  }
}

TEST_CASE("a grouped product equals one product for each slot") {
  const uint64_t seed = GENERATE(range(0, 20));
  CAPTURE(seed);
  Draws draws(seed);
  const Product product = draw_product(draws, 5);
  const auto [outputs, inputs, stack] = product.shape;
  Dispatch dispatch{{0}, {}, {}, {}};
  std::vector<float> expected;
  for (size_t expert = 0; expert < stack; ++expert) {
    const auto weights = std::span(product.weights).subspan(expert * outputs * inputs, outputs * inputs);
    for (auto left = draws.one_of<size_t>({0, 1, 2, 7}); left > 0; --left) {
      dispatch.source.push_back(draws.between(0, product.rows() - 1));
      const auto row = std::span(product.x).subspan(dispatch.source.back() * inputs, inputs);
      const auto y =
          Product{{outputs, inputs}, {weights.begin(), weights.end()}, {row.begin(), row.end()}}.run(
              available_isas().back());
      expected.insert(expected.end(), y.begin(), y.end() - 1);
    }
    dispatch.expert_start.push_back(dispatch.slots());
  }
  for (const Isa isa : available_isas()) {
    const auto ops = make_cpu_ops(isa, KernelMode::kInvariant, Team(draws.between(1, 8), true));
    std::vector<float> y(expected.size());
    ops->expert_matmul({product.x.data(), product.rows(), inputs}, ExpertInput::kTokens, dispatch,
                       *product.pack(*ops), {}, {y.data(), dispatch.slots(), outputs});
    CHECK(bits(y) == bits(expected));
  }
}

}  // namespace
}  // namespace cobatch
