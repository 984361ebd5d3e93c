// Faults planted from outside, by wrapping the engine's parts. The harness is not told of them.
#include <atomic>
#include <cmath>

#include "engine/kernels/forwarding_ops.h"
#include "tests/support/catch.h"
#include "tests/support/checking.h"

namespace cobatch {
namespace {

using Causes = std::vector<Cause>;
constexpr const char* kVary = "batch_size = [2, 4]\nneighbours = 'random'";

void nudge(float& value) { value = float_of(bits_of(value) ^ 1U); }

// Lets `fault` change each output of swiglu.
Replacements after_swiglu(const std::function<void(Rows)>& fault) {
  struct Faulty final : ForwardingOps {
    using ForwardingOps::ForwardingOps;
    void activate(Activation activation, ConstRows x, Rows y) override {
      ForwardingOps::activate(activation, x, y);
      change(y);
    }
    std::function<void(Rows)> change;
  };
  const auto plant = [=](EngineParts& parts) {
    auto faulty = std::make_unique<Faulty>(std::move(parts.ops));
    faulty->change = fault;
    parts.ops = std::move(faulty);
  };
  return {plant, nullptr};
}

TEST_CASE("one bit that the next rounding erases is found, at its op") {
  const Result result = check_tiny(kVary, "", after_swiglu([](Rows y) {
                                     for (size_t row = 0; row < y.count && y.count > 60; ++row)
                                       nudge(y[row][0]);
                                   }));
  CHECK(result.verdict == Verdict::kDependent);
  CHECK(result.causes == Causes{Cause::kKernel});
  CHECK(result.depth == Depth::kTensors);
  CHECK(result.cases_differing == 2);
  CHECK(result.findings.at(0).point == Point{0, "expert_act"});
  CHECK_THAT(note(result.findings[0], "size"), ContainsSubstring("4 of 128 values differ"));
}

TEST_CASE("noise is not called dependence") {
  const size_t least_rows = GENERATE(0, 60);  // alone too, or only in a large batch
  std::atomic<uint32_t> calls = 0;
  const Result result = check_tiny(kVary, "expect = 'dependent'", after_swiglu([&](Rows y) {
                                     const uint32_t call = ++calls;
                                     for (size_t row = 0; row < y.count && y.count > least_rows; ++row)
                                       y[row][0] = static_cast<float>(call);
                                   }));
  CHECK(result.verdict == Verdict::kNondeterministic);
  CHECK(result.causes.empty());
  CHECK_FALSE(result.passed);
}

TEST_CASE("NaN is never a match") {
  const auto poison = [](size_t least_rows) {
    return after_swiglu([=](Rows y) {
      for (size_t row = 0; row < y.count && y.count > least_rows; ++row) y[row][0] = std::nanf("");
    });
  };
  const Result always = check_tiny(kVary, "expect = 'inconclusive'", poison(0));
  CHECK(always.verdict == Verdict::kInconclusive);
  CHECK_THAT(always.remarks.at(0), ContainsSubstring("op expert_act"));
  CHECK_FALSE(always.passed);
  CHECK(check_tiny(kVary, "", poison(60)).verdict == Verdict::kDependent);
}

TEST_CASE("a sampler with one stream for the whole batch is found") {
  struct Shared final : Sampler {
    Sample sample(std::span<const float>, const Sequence&) override { return {next++, 0, 0}; }
    Token next = 0;
  };
  const Result result = check_tiny(
      kVary, "", {nullptr, [](EngineParts& parts) { parts.sampler = std::make_unique<Shared>(); }});
  CHECK(result.causes == Causes{Cause::kSampler});
  CHECK(result.depth == Depth::kTokens);
  CHECK(result.distinct_answers == 5);
}

TEST_CASE("a page that two requests share is found where attention reads it") {
  struct Stuck final : PageAllocator {
    uint32_t take() override { return 0; }
  };
  const Result result =
      check_tiny(kVary, "", {nullptr, [](EngineParts& parts) { parts.pages = std::make_unique<Stuck>(); }});
  CHECK(result.causes == Causes{Cause::kCache});
  CHECK(result.findings.at(0).point == Point{0, "kv_read"});
}

TEST_CASE("a faulty router is not mistaken for capacity") {
  struct Tired final : Router {
    using Router::Router;
    void route(const RoutingInput& input, const RoutingLog& log, Routing& routing) override {
      Router::route(input, log, routing);
      for (size_t token = 12; token < routing.tokens(); ++token)
        routing.bids_of(token)[0].state = Bid::State::kRefused;
    }
  };
  const auto plant = [](EngineParts& parts) { parts.router = std::make_unique<Tired>(parts.router->rule()); };
  const Result result = check_tiny(kVary, "capacity = { policy = 'megatron', factor = 4 }", {nullptr, plant});
  CHECK(result.causes == Causes{Cause::kRouter});
}

TEST_CASE("a kernel that follows the thread count is found") {
  struct PerThread final : ForwardingOps {
    using ForwardingOps::ForwardingOps;
    void add(ConstRows x, float scale, Rows y) override {
      ForwardingOps::add(x, scale, y);
      if (threads_used() == 3) nudge(y[0][0]);
    }
  };
  const auto plant = [](EngineParts& parts) {
    parts.ops = std::make_unique<PerThread>(std::move(parts.ops));
  };
  const Result result = check_tiny("batch_size = 1\nthreads = [2, 3, 4]", "", {plant, nullptr});
  CHECK(result.causes == Causes{Cause::kKernel});
  CHECK(result.findings.at(0).case_label == "batch_size 1, threads 3");
}

TEST_CASE("another page size changes no bit") {
  const Result result = check_tiny(kVary, "", {nullptr, [](EngineParts& parts) { parts.page_size = 3; }});
  CHECK(result.verdict == Verdict::kInvariant);
  CHECK(result.hash == check_tiny(kVary).hash);
}

}  // namespace
}  // namespace cobatch
