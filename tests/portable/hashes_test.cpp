// The hashes here are those of numerics version 1. They may change only with that version.
#include "harness/targets/engine_target.h"
#include "tests/support/catch.h"
#include "tests/support/draws.h"
#include "tests/support/models.h"

namespace cobatch {
namespace {

struct Golden {
  std::string_view config;
  size_t prompt;
  KernelMode kernels;
  std::string_view hash;
};

TEST_CASE("a whole model gives the same hash on every instruction set and thread count") {
  const Golden golden =
      GENERATE(Golden{kOddModel, 7, KernelMode::kInvariant, "1deee50579ecfe5252473389f7e18e66"},
               Golden{kOddModel, 7, KernelMode::kAdaptive, "01a5abfdb2522e067dcc90e4deae31d9"},
               Golden{kNarrowModel, 255, KernelMode::kInvariant, "6929b94eefd50b58fc7d0dbb498b51f0"},
               Golden{kNarrowModel, 255, KernelMode::kAdaptive, "05d6625597852d9ca860b39512fb72f3"});
  const ModelSource source{ModelSource::Kind::kBareConfig, "", 3, parse_config(golden.config, "test"),
                           seeded_weights(3)};
  const EngineTarget target(load_model(source, {}),
                            {.routing = {.gate = source.config.gate}, .kernels = golden.kernels}, {});
  const std::vector<Member> probe{
      {"probe", {Draws(1).tokens(golden.prompt, source.config.vocab), 4, {0.8F, 20, 0.9F, 5}}, 0}};
  for (const Isa isa : available_isas()) {
    for (size_t threads = 1; threads <= 8; threads += isa == available_isas().back() ? 1 : 7) {
      CAPTURE(name_of(isa), threads);
      const Run run = target.run(probe, {threads, isa});
      CHECK(run.threads == threads);
      CHECK_FALSE(run.traces[0].non_finite);
      CHECK(digest(run.traces, target.points()).everything.hex() == golden.hash);
    }
  }
}

TEST_CASE("a whole model of each family gives the same hash on every instruction set") {
  using Row = std::pair<std::string, std::string>;
  const Row golden = GENERATE(values<Row>({{"latent", "6721de6ff69ab48d5e7220cdf20a9963"},
                                           {"fp8", "04924403780789264e9f74d3440555ee"},
                                           {"mxfp4", "b9354b736d3a020b4104e5d1722c965f"},
                                           {"chunks", "68a0be9f9602337c4055c248ab2ca6fe"},
                                           {"sandwich", "3037732a2fbd7168103228cf2f0a16f5"},
                                           {"upcycled", "530237afbbec630f8784680080f1a5f0"}}));
  const ModelSource source = small_family(golden.first);
  const EngineTarget target(load_model(source, {}), {.routing = {.gate = source.config.gate}}, {});
  const std::vector<Member> probe{{"probe", {Draws(1).tokens(9, source.config.vocab), 3}, 0}};
  for (const Isa isa : available_isas()) {
    CAPTURE(golden.first, name_of(isa));
    const Run run = target.run(probe, {2, isa});
    CHECK_FALSE(run.traces[0].non_finite);
    CHECK(digest(run.traces, target.points()).everything.hex() == golden.second);
  }
}

}  // namespace
}  // namespace cobatch
