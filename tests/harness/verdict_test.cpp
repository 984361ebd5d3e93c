#include "tests/support/catch.h"
#include "tests/support/checking.h"

namespace cobatch {
namespace {

using Causes = std::vector<Cause>;

TEST_CASE("the invariant engine is invariant along every axis") {
  const Result result = check_tiny(
      "batch_size = [1, 3]\nposition = 'middle'\nneighbours = 'random'\nneighbour_length = 'mixed'\n"
      "arrival = [-1, 2]\nthreads = [1, 3]\nisa = 'all'",
      "step_tokens = 4");
  CHECK(result.verdict == Verdict::kInvariant);
  CHECK(result.cases_run == 6 * available_isas().size());
  CHECK(result.passed);
}

TEST_CASE("each policy depends on the batch because of its capacity") {
  const std::string policy = GENERATE("switch", "gshard", "megatron");
  const Result result = check_tiny("batch_size = 6", "capacity = { policy = '" + policy + "', factor = 1 }");
  CHECK(result.verdict == Verdict::kDependent);
  CHECK(result.causes == Causes{Cause::kCapacity});
  CHECK(result.findings.at(0).point.op == "slots");
  CHECK_THAT(note(result.findings[0], "capacity"), ContainsSubstring("was full"));
  CHECK_FALSE(result.passed);
}

TEST_CASE("a limit that is never reached changes no bit, and is not blamed") {
  const std::string vary = "batch_size = 3\nneighbours = 'random'";
  const std::string limit = "capacity = { policy = 'megatron', factor = 1, minimum = 100 }\n";
  const Result adaptive = check_tiny(vary, limit + "kernels = 'adaptive'");
  CHECK(adaptive.causes == Causes{Cause::kKernel});
  CHECK(adaptive.load.value_or(LoadFigures{.dropped = 1, .tokens_per_expert = {}}).dropped == 0);

  const Result invariant = check_tiny(vary, limit);
  CHECK(invariant.verdict == Verdict::kInconclusive);
  CHECK(invariant.hash == check_tiny(vary).hash);
  CHECK(check_tiny(vary, "capacity = { policy = 'megatron', factor = 4 }").verdict == Verdict::kInvariant);
}

TEST_CASE("one cause does not hide another") {
  const Result result = check_tiny("batch_size = 4\nneighbours = 'crowding'",
                                   "capacity = { policy = 'megatron', factor = 1 }\n"
                                   "kernels = 'adaptive'\nexpect = 'dependent'\ncause = 'kernel'");
  CHECK(result.causes == Causes{Cause::kKernel, Cause::kCapacity});
  CHECK(result.failures == std::vector<std::string>{"the cause 'capacity' was not expected"});
  CHECK_THAT(note(result.findings.at(1), "first"), ContainsSubstring("with invariant kernels"));
}

TEST_CASE("the explanation names who held the slots, or that a drop was prevented") {
  const auto explain = [](const std::string& probe, const std::string& stranger, const std::string& limit) {
    const Result result =
        check_text("[model]\npreset = 'tiny'\n[[probe]]\nmax_tokens = 1\ntokens = " + probe +
                   "\n[[request]]\nname = 'stranger'\nmax_tokens = 1\ntokens = " + stranger +
                   "\n[[batch]]\nrequests = ['stranger', 'probe']\n[[engine]]\ncapacity = { policy = "
                   "'megatron', priority = 'position', " +
                   limit + " }");
    return note(result.findings.at(0), "capacity");
  };
  CHECK_THAT(explain("[9]", "[9]", "slots = 1"),
             ContainsSubstring("was full: 1 slot for 2 tokens, held by stranger (token 0)"));
  CHECK_THAT(explain("[9, 9]", "[1, 2, 3, 4, 5, 6, 7, 8]", "factor = 2"),
             ContainsSubstring("the neighbours prevented a drop"));
}

TEST_CASE("a variation that never happened is inconclusive, and no pass") {
  using Row = std::tuple<std::string, std::string, std::string>;
  const Row row = GENERATE(values<Row>({
      {"batch_size = 1", "", "nothing varied"},
      {"batch_size = 2\narrival = -50", "", "shared no step"},
      {"batch_size = 2\narrival = [0, -50]", "", "arrival -50 never happened"},
      {"batch_size = 2", "step_tokens = 1", "shared no step"},
      {"batch_size = [2, 6]\nneighbours = 'random'", "step_tokens = 4", "batch_size 6 never happened"},
      {is_available(Isa::kNeon) ? "batch_size = 2\nisa = 'avx2'" : "batch_size = 2\nisa = 'neon'", "",
       "never varied"},
  }));
  const Result result = check_tiny(std::get<0>(row), std::get<1>(row));
  CHECK(result.verdict == Verdict::kInconclusive);
  CHECK_THAT(result.remarks.at(0), ContainsSubstring(std::get<2>(row)));
  CHECK_FALSE(result.passed);
}

TEST_CASE("a written batch whose requests never meet is inconclusive") {
  const Result result = check_text(
      "[model]\npreset = 'tiny'\n[[probe]]\nlength = 2\nmax_tokens = 2\n[[batch]]\n"
      "requests = ['probe', { name = 'probe', arrival = 1000000 }]");
  CHECK(result.verdict == Verdict::kInconclusive);
}

TEST_CASE("crowding neighbours drop more than random ones") {
  const auto drops = [](const std::string& kind) {
    const Result result = check_tiny("batch_size = 12\nposition = 'last'\nneighbours = '" + kind + "'",
                                     "capacity = { policy = 'megatron', factor = 2 }");
    return result.load ? result.load->dropped : 0;
  };
  CHECK(drops("crowding") > 3 * drops("random"));
}

}  // namespace
}  // namespace cobatch
