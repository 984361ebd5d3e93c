#include "harness/record/recorded.h"

#include "engine/kernels/forwarding_ops.h"
#include "tests/support/catch.h"
#include "tests/support/checking.h"

namespace cobatch {
namespace {

constexpr const char* kPair = "batch_size = [2, 5]\nneighbours = 'random'";

// Adds each token's experts in descending order: other bits, but as invariant as before.
class Descending final : public ForwardingOps {
 public:
  using ForwardingOps::ForwardingOps;
  void combine(ConstRows slots, const Dispatch& dispatch, ConstRows shared, ConstRows gate, Rows y) override {
    Dispatch reversed = dispatch;
    for (size_t token = 0; token < y.count; ++token) {
      std::reverse(reversed.uses.begin() + dispatch.token_start[token],
                   reversed.uses.begin() + dispatch.token_start[token + 1]);
    }
    ForwardingOps::combine(slots, reversed, shared, gate, y);
  }
};

Result with_descending_sums(const std::string& engine = "") {
  return check_tiny(
      kPair, engine,
      {[](EngineParts& parts) { parts.ops = std::make_unique<Descending>(std::move(parts.ops)); }, nullptr});
}

Recorded accepted(const Result& result, const std::string& hardware = "") {
  Recorded recorded;
  recorded.accept(result, hardware);
  return Recorded::parse(recorded.text(), "test.hashes");
}

TEST_CASE("only the recorded hash catches another order that stays invariant") {
  Result changed = with_descending_sums();
  REQUIRE(changed.verdict == Verdict::kInvariant);
  REQUIRE(changed.passed);
  accepted(check_tiny(kPair)).check(changed, "", true, false);
  CHECK_FALSE(changed.passed);
  CHECK_THAT(changed.failures.at(0),
             ContainsSubstring("only the bits changed, first at layer 0, op combine, in the prompt"));
}

TEST_CASE("bits that are not portable are kept only under a hardware label") {
  const Result foreign = with_descending_sums("kernels = 'adaptive'\nexpect = 'dependent'");
  const auto passes = [&](const Recorded& recorded, const std::string& hardware, bool required = false) {
    Result elsewhere = foreign;
    elsewhere.hash = "other";
    recorded.check(elsewhere, hardware, true, required);
    return elsewhere.passed;
  };
  CHECK(passes(accepted(foreign), ""));
  CHECK(passes(accepted(foreign, "a"), "b"));
  CHECK_FALSE(passes(accepted(foreign, "a"), "b", true));
  CHECK_FALSE(passes(accepted(foreign, "a"), "a"));
}

TEST_CASE("a record survives being written and read") {
  const Result result =
      check_tiny(kPair, "capacity = { policy = 'megatron', factor = [1, 2] }\nkernels = 'adaptive'");
  CHECK(to_line(result_from_line(to_line(result))) == to_line(result));
}

TEST_CASE("a known dependence does not hide one on another axis or at another depth") {
  const auto failures = [](const std::string& vary, const std::string& engine) {
    return check_tiny(vary, engine).failures;
  };
  using Texts = std::vector<std::string>;
  const std::string vary = std::string(kPair) + "\nthreads = [1, 2]";
  const std::string adaptive = "kernels = 'adaptive'\nexpect = ";
  CHECK(failures(vary, adaptive + "{ batch_size = 'dependent', position = 'invariant', threads = "
                                  "'invariant', tokens = 'invariant' }")
            .empty());
  CHECK(failures(vary, adaptive + "{ logits = 'invariant' }") ==
        Texts{"logits: expected invariant, found dependent"});
  CHECK(failures(vary, adaptive + "{ batch_size = 'invariant' }") ==
        Texts{"batch_size: expected invariant, found dependent"});
  CHECK(failures(vary, "capacity = 'switch'\nexpect = { position = 'invariant' }") ==
        Texts{"position: expected invariant, found dependent"});
  CHECK(failures(vary, adaptive + "{ neighbours = 'invariant' }") ==
        Texts{"neighbours: expected invariant, found inconclusive"});
  CHECK(failures(std::string(kPair) + "\narrival = [0, -99]", adaptive + "{ tokens = 'invariant' }") ==
        Texts{"tokens: expected invariant, found inconclusive"});
}

}  // namespace
}  // namespace cobatch
