// Measurements below the level of a model, one JSON object per line.
//   micro limits            the machine's bandwidth and peak rate
//   micro experts [ISA]     expert products on cold weights, by rows per expert; also fp8 and mxfp4
//   micro routing           the routing procedure, by number of tokens
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "bench/hardware.h"
#include "engine/base/error.h"
#include "engine/model/weight_source.h"
#include "engine/numerics/random.h"
#include "engine/routing/policy.h"

namespace cobatch {
namespace {

double best_seconds(size_t repeats, FunctionRef<void()> work) {
  double best = 1e9;
  for (size_t repeat = 0; repeat < repeats; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

std::vector<float> random_values(size_t count) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = 4 * Random(1).unit(i) - 2;
  return values;
}

void measure_limits(Isa isa) {
  const auto loops = visit_tuned<HardwareLoops>(isa, []<Isa kIsa>() { return hardware_loops<kIsa>(); });
  Team team(default_threads(), true);
  const size_t words = size_t{1} << 28;  // for each thread; far above any cache
  const Buffer memory = host_buffer(team.size() * words * sizeof(uint32_t));
  std::memset(memory.as<void>(), 1, memory.bytes());
  double seconds = 1e9;
  for (const size_t streams : {1, 2, 4, 8}) {
    seconds = std::min(seconds, best_seconds(3, [&] {
                         team.run(team.size(), [&](size_t part, size_t) {
                           loops.read({memory.as<uint32_t>() + part * words, words}, streams);
                         });
                       }));
  }
  constexpr size_t kRounds = 20'000'000;
  const double operations = loops.multiply(1) * kRounds * static_cast<double>(team.size());
  const double peak = operations / best_seconds(5, [&] {
                        team.run(team.size(), [&](size_t, size_t) { loops.multiply(kRounds); });
                      });
  fmt::print("{{\"isa\": \"{}\", \"threads\": {}, \"gb_per_s\": {:.1f}, \"gflop_per_s\": {:.1f}}}\n",
             name_of(isa), team.size(), static_cast<double>(memory.bytes()) / seconds / 1e9, peak / 1e9);
}

template <Encoding kEncoding>
void measure_experts(Isa isa) {
  const MatrixShape shape{1536, 2048, 64};  // 400 MB
  const auto ops = make_cpu_ops(isa, KernelMode::kInvariant, Team(default_threads()));
  const WeightFormat format{kEncoding, kEncoding == Encoding::kFp8 ? 128 : WeightFormat::kMxGroup};
  const RowReader read = seeded_weights(1)->matrix(
      {"experts", {shape.stack, shape.outputs, shape.inputs}, Role::kMatrix, format});
  const auto weights = ops->pack(
      {shape,
       [&](size_t expert, size_t row, std::span<Bf16> rows) { read(expert * shape.outputs + row, rows); },
       format});
  for (const uint32_t rows : {1, 2, 3, 4, 6, 8, 16, 32, 64, 128, 256, 512}) {
    Dispatch dispatch;
    for (uint32_t expert = 0; expert <= shape.stack; ++expert) dispatch.expert_start.push_back(expert * rows);
    for (uint32_t slot = 0; slot < shape.stack * rows; ++slot) dispatch.source.push_back(slot % rows);
    const std::vector<float> x = random_values(rows * shape.inputs);
    const Buffer y = host_buffer(dispatch.slots() * shape.outputs * sizeof(float));
    const double seconds = best_seconds(rows > 32 ? 2 : 8, [&] {
      ops->expert_matmul({x.data(), rows, shape.inputs}, ExpertInput::kTokens, dispatch, *weights, {},
                         {y.as<float>(), dispatch.slots(), shape.outputs});
    });
    const auto size = static_cast<double>(shape.size());
    fmt::print("{{\"rows\": {}, \"gflop_per_s\": {:.1f}, \"gb_per_s\": {:.1f}}}\n", rows,
               2 * size * rows / seconds / 1e9,
               2 * size * static_cast<double>(format.row_words(shape.inputs)) /
                   static_cast<double>(shape.inputs) / seconds / 1e9);
  }
}

void measure_routing(Isa) {
  constexpr size_t kExperts = 896;
  constexpr size_t kMostTokens = 65'536;
  const std::vector<float> logits = random_values(kMostTokens * kExperts);
  for (const std::string_view name : {"off", "gshard", "megatron", "vmoe", "per-request"}) {
    RoutingOptions options;
    options.policy = &policies()[parse_name("policy", name, policy_names())];
    options.top_k = 16;
    if (name != "off") options.factor = 1.0;
    const RoutingRule rule = make_rule(options, kExperts, nullptr);
    for (size_t tokens = 1024; tokens <= kMostTokens; tokens *= 4) {
      std::vector<TokenPlace> places(tokens);
      for (uint32_t token = 0; token < tokens; ++token) places[token] = {0, token, token};
      Routing routing;
      const double seconds =
          best_seconds(3, [&] { route(rule, {{logits.data(), tokens, kExperts}, places}, routing); });
      fmt::print("{{\"policy\": \"{}\", \"tokens\": {}, \"seconds\": {:.5f}}}\n", name, tokens, seconds);
    }
  }
}

}  // namespace
}  // namespace cobatch

int main(int argc, char** argv) try {
  using namespace cobatch;
  constexpr std::array kMeasures{measure_limits, measure_experts<Encoding::kBf16>,
                                 measure_experts<Encoding::kFp8>, measure_experts<Encoding::kMxfp4>,
                                 measure_routing};
  const size_t which = parse_name("measurement", argc > 1 ? argv[1] : "",
                                  spellings("limits", "experts", "fp8", "mxfp4", "routing"));
  kMeasures.at(which)(argc > 2 ? parse_enum<Isa>("instruction set", argv[2]) : available_isas().back());
} catch (const std::exception& error) {
  std::fprintf(stderr, "micro: %s\n", error.what());
  return 2;
}
