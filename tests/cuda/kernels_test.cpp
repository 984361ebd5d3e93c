// Every kernel against the scalar ones, bit for bit.
#include <cmath>
#include <numeric>

#include "engine/kernels/cuda/products.h"
#include "engine/routing/choice.h"
#include "tests/cuda/support.h"
#include "tests/support/coded.h"

namespace cobatch {
namespace {

bool takes_many_rows(MatrixShape shape, size_t rows) {
  return cuda::plan_product(shape, rows, cuda::device().multiprocessors()).many_rows;
}

void check_product(Draws& draws, MatrixShape shape, size_t rows) {
  CAPTURE(shape.outputs, shape.inputs, rows);
  const std::vector<float> weights = draws.values(shape.size());
  const std::vector<float> x = draws.values(rows * (shape.inputs + 1));
  const std::vector<float> bias = draws.values(draws.coin() ? shape.outputs : 0);
  check_same_bits([&](Rig& rig) {
    const Rows y = rig.output(rows, shape.outputs);
    rig->matmul(rig.put(x, shape.inputs + 1).columns(1, shape.inputs), rig.pack(shape, weights),
                rig.put(bias), y);
    return rig.get(y);
  });
}

TEST_CASE("CUDA products of few rows") {
  const size_t inputs = GENERATE(1, 7, 64, 65, 255, 256, 257, 515, 2049, 4400);
  Draws draws(inputs);
  for (const size_t rows : {1, 2, 3, 4, 5, 8, 11}) {
    const MatrixShape shape{draws.one_of<size_t>({1, 31, 32, 33}), inputs};
    REQUIRE_FALSE(takes_many_rows(shape, rows));
    check_product(draws, shape, rows);
  }
}

TEST_CASE("CUDA products of many rows") {
  const size_t inputs = GENERATE(1, 31, 32, 33, 97, 256, 257, 515);
  Draws draws(inputs);
  const MatrixShape shape{inputs < 100 ? draws.one_of<size_t>({255, 256, 257}) : 35, inputs};
  size_t rows = 32 + draws.between(1, 32);
  while (!takes_many_rows(shape, rows)) rows += 32;  // a real GPU needs more to fill it
  check_product(draws, shape, rows);
}

TEST_CASE("CUDA products of all experts at once") {
  const uint64_t seed = GENERATE(range(0, 16));
  CAPTURE(seed);
  Draws draws(seed);
  const bool many = seed % 2 == 0;
  const MatrixShape shape{draws.one_of<size_t>({5, 37}), draws.one_of<size_t>({9, 259}),
                          many ? 5 : draws.one_of<size_t>({1, 32, 33, 70})};
  Dispatch dispatch;
  for (size_t scale = 1; scale == 1 || takes_many_rows(shape, dispatch.slots()) != many; ++scale) {
    dispatch = {{0}, {}, {}, {}};
    for (size_t expert = 0; expert < shape.stack; ++expert) {
      const size_t rows =
          many ? scale * draws.one_of<size_t>({0, 1, 13, 32, 33}) : draws.one_of<size_t>({0, 0, 1, 2, 9});
      for (const Token token : draws.tokens(expert == 0 ? 1 : rows, 6)) dispatch.source.push_back(token);
      dispatch.expert_start.push_back(dispatch.slots());
    }
  }
  const std::vector<float> bias = draws.values(seed % 3 == 0 ? shape.stack * shape.outputs : 0);
  const ExpertInput input = draws.coin() ? ExpertInput::kTokens : ExpertInput::kSlots;
  const std::vector<float> weights = draws.values(shape.size());
  const std::vector<float> x =
      draws.values((input == ExpertInput::kTokens ? 6 : dispatch.slots()) * shape.inputs);
  check_same_bits([&](Rig& rig) {
    const Rows y = rig.output(dispatch.slots(), shape.outputs);
    rig->expert_matmul(rig.put(x, shape.inputs), input, dispatch, rig.pack(shape, weights), rig.put(bias), y);
    return rig.get(y);
  });
}

TEST_CASE("CUDA products of FP8 and MXFP4 weights") {
  const uint64_t seed = GENERATE(range(0, 12));
  CAPTURE(seed);
  Draws draws(seed);
  const CodedWeights weights(draws, {draws.one_of<size_t>({5, 37}), draws.one_of<size_t>({9, 96, 290}), 2});
  uint32_t rows = draws.between(2, 9);
  while (seed % 2 == 0 && !takes_many_rows(weights.shape, rows)) rows += 32;
  const Dispatch dispatch{{0, 1, rows}, std::vector<uint32_t>(rows), {}, {}};
  const std::vector<float> x = draws.values(rows * weights.shape.inputs);
  check_same_bits([&](Rig& rig) {
    const Rows y = rig.output(rows, weights.shape.outputs);
    rig->expert_matmul(rig.put(x, weights.shape.inputs), ExpertInput::kSlots, dispatch,
                       rig.pack(weights.source()), {}, y);
    return rig.get(y);
  });
}

TEST_CASE("adaptive CUDA products are exact where no order can round") {
  Draws draws(1);
  const auto integers = [&](size_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(draws.between(1, 9));
    return values;
  };
  const MatrixShape stack{37, 75, 3};
  const std::vector<float> weights = integers(stack.size());
  const std::vector<float> x = integers(4 * stack.inputs);
  const std::vector<float> bias = integers(stack.stack * stack.outputs);
  const Dispatch dispatch{{0, 1, 1, 4}, {2, 0, 3, 1}, {}, {}};
  const auto work = [&](Rig& rig) {
    const Rows y = rig.output(8, stack.outputs);
    const Rows in = rig.put(x, stack.inputs);
    rig->matmul(in, rig.pack({stack.outputs, stack.inputs}, weights), rig.put(bias), y.rows(0, 4));
    rig->expert_matmul(in, ExpertInput::kTokens, dispatch, rig.pack(stack, weights), rig.put(bias),
                       y.rows(4, 4));
    return rig.get(y);
  };
  check_same_bits(work, KernelMode::kAdaptive);
}

TEST_CASE("CUDA row-wise ops") {
  constexpr size_t kRows = 3;
  const size_t width = GENERATE(1, 7, 32, 33, 256, 777);
  CAPTURE(width);
  Draws draws(width);
  const std::vector<float> values = draws.values(kRows * 4 * width);
  const std::vector<float> others = draws.values(kRows * 2 * width);
  const auto check_op = [&](FunctionRef<void(Rig&, Rows, Rows, Rows)> op) {
    check_same_bits([&](Rig& rig) {
      const Rows x = rig.put(values, 4 * width);
      const Rows y = rig.output(kRows, 2 * width);
      op(rig, x, rig.put(others, 2 * width), y);
      std::vector<float> both = rig.get(y);
      std::ranges::copy(rig.get(x), std::back_inserter(both));
      return both;
    });
  };
  check_op([&](Rig& rig, Rows x, Rows other, Rows y) {
    rig->rms_norm(x.columns(0, y.width), other[0], 1e-3F, y);
    rig->rms_norm(x, other[1].first(width), 1e-6F, x);
  });
  check_op([&](Rig& rig, Rows x, Rows angles, Rows) { rig->rope(x, angles); });
  check_op([&](Rig& rig, Rows x, Rows other, Rows y) {
    rig->scale(Scaling::kDivide, x, 0.007F);  // past both ends of exp
    rig->activate(Activation::kSilu, x, y);
    rig->add(other, 0.3F, y);
  });
  for (const Activation activation : {Activation::kGelu, Activation::kClampedSilu}) {
    check_op([&](Rig& rig, Rows x, Rows, Rows y) {
      rig->scale(Scaling::kMultiply, x, 20);
      rig->activate(activation, x, y);
      rig->scale(Scaling::kSoftCap, x, 3);
    });
  }
  check_op([&](Rig& rig, Rows, Rows, Rows y) {
    rig->embed(rig.pack({6, y.width}, values), std::vector<Token>{5, 0, 5}, 1.7F, y);
  });
  const Dispatch dispatch{{}, {}, {0, 0, 1, 4}, {{0, 0, 0.5F}, {0, 1, 0.3F}, {1, 2, 0.7F}, {2, 0, 0.9F}}};
  for (const size_t extras : {0, 1, 2}) {
    check_op([&](Rig& rig, Rows x, Rows shared, Rows y) {
      rig->combine(x.columns(0, y.width), dispatch, extras > 0 ? shared : Rows{},
                   extras > 1 ? x.columns(1, 1) : Rows{}, y);
    });
  }
}

// Two requests and a row of padding, on scattered pages that start full of NaN.
struct PagedStep {
  KvShape shape;
  size_t heads;
  size_t cached[2];
  size_t rows[2];
  std::vector<float> keys_and_values{};
  std::vector<float> queries{};
  Sight sight{};
  std::vector<float> sinks{};

  void fill(Draws& draws) {
    keys_and_values = draws.values((cached[0] + cached[1] + step_rows()) * 2 * shape.width());
    queries = draws.values(step_rows() * heads * shape.head_dim);
  }

  size_t step_rows() const { return rows[0] + 1 + rows[1]; }

  std::vector<float> run(Rig& rig) const {
    const size_t each = ceil_div(std::max(cached[0] + rows[0], cached[1] + rows[1]), shape.page_size);
    std::vector<uint32_t> pages(2 * each);
    std::iota(pages.rbegin(), pages.rend(), 0U);
    const std::span<const uint32_t> tables[] = {std::span(pages).first(each), std::span(pages).last(each)};
    const KvPages cache{shape, rig.put(std::vector<Bf16>(pages.size() * shape.page_values(), 0x7fc0)).data()};
    const Rows all = rig.put(keys_and_values, 2 * shape.width());
    const auto store = [&](Rows part, std::span<const Segment> segments) {
      rig->store_kv(part.columns(0, shape.width()), part.columns(shape.width(), shape.width()), segments,
                    cache);
    };
    const Segment earlier[] = {{0, 0, cached[0], 0, tables[0]}, {1, cached[0], cached[1], 0, tables[1]}};
    const Segment now[] = {{0, 0, rows[0], cached[0], tables[0]},
                           {1, rows[0] + 1, rows[1], cached[1], tables[1]}};
    store(all.rows(0, cached[0] + cached[1]), earlier);
    store(all.rows(cached[0] + cached[1], step_rows()), now);
    const Rows y = rig.output(step_rows(), heads * shape.value_dim());
    rig->attention(rig.put(queries, heads * shape.head_dim), now, cache, {0.9F, sight, rig.put(sinks)}, y);

    std::vector<float> result = rig.get(y);
    std::vector<Bf16> entry(shape.entry_values());
    rig->load_kv(cache, now[0], cached[0], entry);
    for (const Bf16 value : entry) result.push_back(widen(value));
    return result;
  }
};

TEST_CASE("CUDA attention") {
  const uint64_t seed = GENERATE(range(0, 48));
  CAPTURE(seed);
  Draws draws(seed);
  PagedStep step{
      {draws.between(1, 2), draws.one_of<size_t>({2, 16, 22}), draws.one_of<size_t>({1, 5, 16, 300})},
      draws.one_of<size_t>({2, 6}),
      {draws.one_of<size_t>({0, 16, 250, 255, 256, 510}), draws.one_of<size_t>({0, 3, 257})},
      {draws.one_of<size_t>({1, 3, 20}), draws.between(1, 2)}};
  if (seed < 2) step = {{1, seed == 0 ? 260U : 4U}, seed == 0 ? 2U : 19U, {9, 0}, {3, 1}};
  // Enough tiles that each takes its blocks of keys in turn.
  if (seed % 22 == 2) step = {{2, 6}, 10, {505, 0}, {4 * cuda::device().multiprocessors(), 1}};
  if (seed >= 24) {
    (draws.coin() ? step.sight.window : step.sight.chunk) = draws.one_of<size_t>({1, 2, 9, 255, 300});
    step.sinks = draws.values(draws.coin() ? step.heads : 0);
    if (draws.coin()) step.shape.latent = round_up(step.shape.head_dim / 2, 2);
  }
  step.fill(draws);
  check_same_bits([&](Rig& rig) { return step.run(rig); },
                  seed % 4 == 3 ? KernelMode::kAdaptive : KernelMode::kInvariant);
}

TEST_CASE("on CUDA, a later token's NaN does not reach earlier ones") {
  const size_t rows = GENERATE(2, 3, 6);
  Draws draws(rows);
  PagedStep step{{1, 4}, 1, {0, 254}, {1, rows}};
  step.fill(draws);
  std::ranges::fill(std::span(step.keys_and_values).last(8), std::nanf(""));
  check_same_bits([&](Rig& rig) {
    std::vector<float> y = step.run(rig);
    y.resize((step.step_rows() - 1) * 5 + 1);
    CHECK(std::isnan(y.back()));
    y.pop_back();
    return y;
  });
}

TEST_CASE("the device routes as the host does") {
  const uint64_t seed = GENERATE(range(0, 30));
  CAPTURE(seed);
  Draws draws(seed);
  Gate gate{.score = draws.coin() ? Score::kSoftmax : Score::kSigmoid,
            .norm = static_cast<Norm>(draws.between(0, 2)),
            .groups = draws.one_of<size_t>({1, 4}),
            .scale = 2.5F,
            .ranks_logits = seed % 5 == 0};
  const auto group_size = draws.one_of<size_t>({1, 3, 8, 33});
  const size_t experts = gate.groups * group_size;
  gate.kept_groups = draws.between(1, gate.groups);
  gate.group_best = std::min<size_t>(group_size, 2);
  gate.top_k = draws.between(1, std::min<size_t>(8, gate.kept_groups * group_size));
  const std::vector<TokenPlace> places(draws.one_of<size_t>({1, 5, 70}));
  std::vector<float> logits = draws.values(places.size() * experts);
  for (float& logit : logits)
    logit = seed % 2 == 0 ? std::round(4 * logit) : 4 * logit;  // with ties, and without
  const std::vector<float> bias = draws.values(seed % 3 == 0 ? experts : 0);
  const std::vector<float> scales = draws.values(seed % 4 == 0 ? experts : 0);
  const std::vector<float> x = draws.values(places.size() * 3);
  const std::vector<float> weights = draws.values(experts * 2 * 3);

  check_same_bits([&](Rig& rig) {
    Dispatch dispatch;
    Routing routing;
    std::vector<Dispatch::Use> uses;
    if (DeviceLink* link = rig->link()) {
      const DeviceLink::Routed routed =
          link->route(gate, rig.put(logits, experts), rig.put(bias), rig.put(scales), dispatch);
      link->wait();
      routing.bids.assign(routed.bids.data, routed.bids.data + dispatch.slots());
      uses.assign(routed.uses.data, routed.uses.data + dispatch.slots());
    } else {
      route({.gate = gate}, {{logits.data(), places.size(), experts}, places, bias}, routing);
      scale_by_expert(scales, routing.bids);
      dispatch.assign(routing);
      uses = dispatch.uses;
    }
    const Rows slots = rig.output(dispatch.slots(), 2);
    const Rows y = rig.output(places.size(), 2);
    rig->expert_matmul(rig.put(x, 3), ExpertInput::kTokens, dispatch, rig.pack({2, 3, experts}, weights), {},
                       slots);
    rig->combine(slots, dispatch, {}, {}, y);
    std::vector<float> all = rig.get(y);
    for (const Bid& bid : routing.bids)
      all.insert(all.end(), {static_cast<float>(bid.expert), bid.score, bid.weight});
    for (const Dispatch::Use& use : uses)
      all.insert(all.end(), {static_cast<float>(use.expert), static_cast<float>(use.slot), use.weight});
    return all;
  });
}

TEST_CASE("running out of device memory says how much was needed") {
  CHECK_THROWS_WITH(Rig(Backend::kCuda)->allocate(size_t{1} << 42),
                    ContainsSubstring("4398046511104 more bytes"));
}

}  // namespace
}  // namespace cobatch
