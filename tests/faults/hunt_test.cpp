#include "tests/faults/scoring.h"
#include "tests/support/catch.h"

namespace cobatch {
namespace {

// Low thresholds keep this quick; results/faults.md has the whole range.
TEST_CASE("hunt finds each planted fault, names it, and writes a minimal scenario") {
  const Fault fault = GENERATE(from_range(all_faults()));
  CAPTURE(fault.id);
  const HuntScore score =
      score_hunt(fault, std::min(fault.most, 2 * fault.least), {.seed = 1, .tokens = {}, .seconds = {}});
  REQUIRE(score.replay);
  CHECK(score.replay->verdict == (fault.id == "C4" ? Verdict::kNondeterministic : Verdict::kDependent));
  CHECK(score.named);
  CHECK(score.minimal);
}

TEST_CASE("harmless changes raise no alarm") {
  const Fault control = GENERATE(from_range(harmless_controls()));
  const HuntScore score = score_hunt(control, 3, {.seed = 1, .tokens = 40'000, .seconds = {}});
  CHECK(score.hunt.comparisons > 1000);
  CHECK_FALSE(score.hunt.failure);
}

}  // namespace
}  // namespace cobatch
