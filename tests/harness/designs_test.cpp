#include "tests/support/catch.h"
#include "tests/support/checking.h"

namespace cobatch {
namespace {

// A step of 7 tokens holds the probe's prompt whole when it is alone, and cuts it in company.
constexpr const char* kCut =
    "batch_size = [2, 3]\nneighbours = 'random'\nneighbour_length = [1, 4]\narrival = [0, 1]";
constexpr const char* kWhole = "batch_size = 3\nneighbours = 'random'\nneighbour_length = [5, 9]";

TEST_CASE("a per-request limit drops tokens, and no neighbour, cut or padding changes which") {
  const std::string limit = "capacity = { policy = 'per-request', factor = 0.7 }\n";
  const Result result = check_tiny(kCut, limit + "step_tokens = 7\npad_to = 'longest'");
  CHECK(result.verdict == Verdict::kInvariant);
  CHECK(result.rates.at(0).dropped > 0);
  CHECK(result.hash != check_tiny(kWhole).hash);
  CHECK(result.hash == check_tiny(kWhole, limit + "step_tokens = 3").hash);
  CHECK(result.hash ==
        check_tiny(kWhole, limit, {nullptr, [](EngineParts& parts) { parts.page_size = 2; }}).hash);
}

TEST_CASE("each design gets its verdict and cause") {
  struct Row {
    const char* vary;
    std::string engine;
    std::vector<Cause> causes;
  };
  const std::string cut = "\nstep_tokens = 7";
  const std::string sequence_limit = "capacity = { policy = 'megatron', factor = 1, scope = 'sequence' }";
  const Row row = GENERATE_COPY(values<Row>({
      {kWhole, "design = 'soft-moe'", {}},
      {kCut, "design = 'soft-moe'" + cut, {Cause::kLookahead}},
      {kWhole, "design = 'soft-moe-batch'", {Cause::kMixing}},
      {kWhole, "design = 'mixture-of-depths'", {}},
      {kCut, "design = 'mixture-of-depths'\ndepth_share = 0.4" + cut, {Cause::kLookahead}},
      {kCut, "design = 'mixture-of-depths-causal'\npad_to = 4" + cut, {}},
      {kWhole, "design = 'once-per-request'\npad_to = 'longest'", {}},
      {kCut, "design = 'once-per-request'" + cut, {Cause::kLookahead}},
      {kCut, "model = { preset = 'tiny-sigmoid' }" + cut, {}},
      {kWhole, "model = { preset = 'tiny-sigmoid' }\nbias_update = 0.001", {Cause::kBiasUpdate}},
      {kWhole, "capacity = { top_k = 2, second_expert = 'sampled' }", {Cause::kRandomness}},
      {kWhole, "pad_to = 'power-of-two'", {}},
      {kWhole, sequence_limit, {}},
      {kWhole, sequence_limit + "\npad_to = 'longest'", {Cause::kCapacity}},
  }));
  CAPTURE(row.engine);
  const Result result = check_tiny(row.vary, row.engine);
  CHECK(result.verdict == (row.causes.empty() ? Verdict::kInvariant : Verdict::kDependent));
  CHECK(result.causes == row.causes);
}

TEST_CASE("the bias update ties an answer to requests that ended before it began") {
  const Result result = check_text(
      "[model]\npreset = 'tiny-sigmoid'\n[[probe]]\nlength = 3\nmax_tokens = 1\n[[request]]\nmax_tokens = 2\n"
      "[[batch]]\nrequests = ['request', { name = 'probe', arrival = 10 }]\n[[engine]]\nbias_update = 0.001");
  CHECK(result.causes == std::vector{Cause::kBiasUpdate});
  CHECK(result.rates.at(0).dropped == 0);
  CHECK_THAT(note(result.findings.at(0), "cause"), ContainsSubstring("earlier traffic"));
}

TEST_CASE("designs that look ahead say so, even when they pass") {
  CHECK_THAT(check_tiny(kWhole, "design = 'soft-moe'").remarks.at(0), ContainsSubstring("not causal"));
  CHECK(check_tiny(kWhole, "design = 'mixture-of-depths-causal'").remarks.empty());
}

TEST_CASE("options that contradict each other are refused") {
  using Row = std::pair<std::string, std::string>;
  const Row row = GENERATE(values<Row>({
      {"capacity = { policy = 'tutel', top_k = 17 }", "only 16 experts"},
      {"capacity = { policy = 'tutel', factor = 1, slots = 2 }", "give only one"},
      {"capacity = { policy = 'tutel', tries = 6, norm = 'before' }", "contradicts tries"},
      {"capacity = { policy = 'tutel', tries = 2 }", "must lie between"},
      {"capacity = { policy = 'tutel', scope = 'chunk' }", "needs chunk"},
      {"capacity = { policy = 'tutel', scope = 'batch', chunk = 4 }", "chunk needs scope"},
      {"capacity = { policy = 'per-request', priority = 'weight' }", "in order"},
      {"capacity = { groups = 3 }", "do not divide"},
      {"capacity = { groups = 8, kept_groups = 1 }", "hold only 2 experts"},
      {"capacity = { second_expert = 'sampled' }", "needs top_k = 2"},
      {"capacity = { priority = 'weight' }", "need a capacity limit"},
      {"capacity = 'tutel'\ndesign = 'soft-moe'", "takes no capacity limit"},
      {"depth_share = 0.5", "needs design"},
  }));
  CHECK_THROWS_WITH(check_tiny("", row.first), ContainsSubstring(row.second));
}

}  // namespace
}  // namespace cobatch
