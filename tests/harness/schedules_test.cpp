#include "tests/support/catch.h"
#include "tests/support/checking.h"

namespace cobatch {
namespace {

Result check_schedule(const std::string& vary, const std::string& engine = "") {
  return check_text(
      "[model]\npreset = 'tiny'\n[[probe]]\nlength = 7\nmax_tokens = 7\ntemperature = 1\n[vary]\nposition = "
      "'last'\n" +
      vary + "\n[[engine]]\n" + engine);
}

TEST_CASE("each thing that a server does really happens, and only adaptive kernels show it") {
  const std::string axis =
      GENERATE("step_tokens = 3", "prefix_cache = ['warm', 4]\npage_size = 2", "preempt = [1, 3]",
               "draft = [2, 6]", "teacher_forced = true", "pad_to = 32");
  CAPTURE(axis);
  const std::string vary = "batch_size = 1\n" + axis;
  CHECK(check_schedule(vary).verdict == Verdict::kInvariant);
  CHECK(check_schedule(vary, "kernels = 'adaptive'").causes == std::vector{Cause::kKernel});
}

TEST_CASE("the per-request limit survives cache hits, preemption and rejected drafts") {
  const Result result = check_schedule(
      "batch_size = 2\nneighbours = 'shared-prefix'\narrival = 2\nprefix_cache = ['off', 'on']\npage_size = "
      "2\n"
      "preempt = 2\ndraft = 5\ncancel = 1\ncache = ['fragmented', 'poisoned']",
      "capacity = { policy = 'per-request', factor = 0.7 }");
  CHECK(result.verdict == Verdict::kInvariant);
  CHECK(result.rates.at(0).dropped > 0);
}

TEST_CASE("an event that did not happen is inconclusive") {
  using Row = std::pair<std::string, std::string>;
  const Row row = GENERATE(values<Row>({{"step_tokens = 100", "a cut prompt"},
                                        {"prefix_cache = 'warm'", "a cache hit"},
                                        {"preempt = 50", "a preemption"},
                                        {"cancel = 50", "a cancellation"},
                                        {"cache = 'fragmented'", "scattered pages"},
                                        {"pad_to = 2", "a padded step"}}));
  const Result result = check_schedule("batch_size = 2\nneighbours = 'random'\n" + row.first);
  CHECK(result.verdict == Verdict::kInconclusive);
  CHECK_THAT(result.remarks.at(0), ContainsSubstring("no case had " + row.second));
}

TEST_CASE("a written schedule must happen as written") {
  const auto run = [](const std::string& entry) {
    return check_text(
        "[model]\npreset = 'tiny'\n[[probe]]\nlength = 3\nmax_tokens = 4\n[[batch]]\nrequests = ['probe', { "
        "name = 'probe', " +
        entry + " }]");
  };
  CHECK(run("cancel = 2, preempt = 1").verdict == Verdict::kInvariant);
  CHECK(run("cancel = 2").distinct_answers == 1);
  CHECK_THAT(run("preempt = 9").remarks.at(0), ContainsSubstring("a preemption never happened"));
}

}  // namespace
}  // namespace cobatch
