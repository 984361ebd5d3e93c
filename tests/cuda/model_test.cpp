// Whole models on CUDA against the CPU, by the hash of every op.
#include "engine/model/placed_model.h"
#include "engine/runtime/engine.h"
#include "harness/targets/recorder.h"
#include "tests/cuda/shim/host_device.h"
#include "tests/cuda/support.h"
#include "tests/support/models.h"

namespace cobatch {
namespace {

constexpr Placement kCuda{Backend::kCuda};

// Two watched requests around one that is not.
struct Workload {
  Model model;
  RoutingRule rule{.gate = model.config.gate};
  size_t prompt = 5;
  PaddingRule padding{};
  std::function<void(EngineParts&)> change = [](EngineParts&) {};

  explicit Workload(const ModelSource& source) : model(load_placed(source, {}, Team(1))) {}

  std::string hash(Placement placement) const {
    Draws draws(1);
    const std::vector<Member> members{{"first", {draws.tokens(prompt, model.config.vocab), 3}, 0},
                                      {"other", {draws.tokens(2, model.config.vocab), 2}},
                                      {"last", {draws.tokens(3, model.config.vocab), 2}, 1}};
    std::vector<Request> requests(members.size());
    std::ranges::transform(members, requests.begin(), &Member::request);
    EngineParts parts{make_ops(placement.backend, Isa::kScalar, KernelMode::kInvariant, Team(1)),
                      std::make_unique<Router>(rule)};
    parts.padding = padding;
    change(parts);
    const std::vector<TracePoint> points = trace_points(model.config, rule);
    Recorder recorder(members, points, rule);
    const Run run = recorder.finish(serve(placed(model, placement), parts, requests, recorder));
    CHECK_FALSE(run.traces[0].non_finite);
    std::vector<Point> named;
    named.reserve(points.size());
    for (const TracePoint& point : points) named.push_back({point.layer, std::string(name_of(point.op))});
    return digest(run.traces, named).everything.hex() + std::to_string(run.load.figures().z_loss);
  }
};

ModelSource seeded(std::string_view config) {
  return {ModelSource::Kind::kBareConfig, "", 3, parse_config(config, "test"), seeded_weights(3)};
}

TEST_CASE("a whole model gives the CPU's hash on CUDA, wherever its experts are") {
  const std::string name = GENERATE("tiny", "tiny-sigmoid", "tiny-dense", "odd");
  CAPTURE(name);
  Workload work(name == "odd" ? seeded(kOddModel) : open_preset(name));
  if (name == "tiny") work.padding = {PadTo::kLongest};
  const std::string expected = work.hash({});
  for (const size_t layers : {size_t{0}, size_t{1}, Placement::kAllLayers}) {
    CAPTURE(layers);
    CHECK(work.hash({Backend::kCuda, layers}) == expected);
  }
}

TEST_CASE("each family gives the CPU's hash on CUDA") {
  const std::string_view name = GENERATE(from_range(kSmallFamilies));
  CAPTURE(name);
  const Workload work(small_family(name));
  const std::string expected = work.hash({});
  CHECK(work.hash(kCuda) == expected);
  CHECK(work.hash({Backend::kCuda, Placement::kAllLayers}) == expected);
}

TEST_CASE("a long prompt gives the CPU's hash on CUDA") {
  Workload work(seeded(kNarrowModel));
  work.prompt = 259;
  CHECK(work.hash(kCuda) == work.hash({}));
}

TEST_CASE("rules that route on the host give the CPU's hash on CUDA") {
  const int variant = GENERATE(range(0, 10));
  CAPTURE(variant);
  Workload work(open_preset("tiny"));
  work.padding = {PadTo::kMultiple, 4};
  RoutingRule& rule = work.rule;
  if (variant < 2) rule.capacity = {Formula::kFraction, 0.2};
  if (variant == 1) rule.scope = Scope::kRequest;
  if (variant == 2) rule.design = Design::kSoftBatch;
  if (variant == 3) rule.design = Design::kDepths;
  if (variant == 4) rule.design = Design::kOncePerRequest;
  if (variant == 5) rule.bias_update = 0.01F;
  if (variant == 6) rule.spare_tries = 1;
  if (variant == 7) rule.second_expert = SecondExpert::kSampled;
  if (variant == 8) rule.design = Design::kDepthsCausal;
  if (variant == 9) {
    struct Halving final : Router {
      using Router::Router;
      void route(const RoutingInput& input, const RoutingLog& log, Routing& routing) override {
        Router::route(input, log, routing);
        for (Bid& bid : routing.bids) bid.weight /= 2;
      }
    };
    work.change = [&](EngineParts& parts) { parts.router = std::make_unique<Halving>(rule); };
  }
  const std::string expected = work.hash({});
  CHECK(work.hash(kCuda) == expected);
  if (variant < 4) CHECK(work.hash({Backend::kCuda, Placement::kAllLayers}) == expected);
}

TEST_CASE("a traced dropless step waits for the device once, at its end", "[shim]") {
  struct Counter final : Scheduler {
    std::vector<size_t>* waits = nullptr;
    std::vector<Chunk> plan(std::span<const Sequence> sequences, size_t step) override {
      waits->push_back(shim::waits());
      return Scheduler::plan(sequences, step);
    }
  };
  std::vector<size_t> waits;
  Workload work(open_preset("tiny-sigmoid"));
  work.change = [&](EngineParts& parts) {
    auto counter = std::make_unique<Counter>();
    counter->waits = &waits;
    parts.scheduler = std::move(counter);
  };
  work.hash(kCuda);
  REQUIRE(waits.size() == 3);
  CHECK(waits == std::vector{waits[0], waits[0] + 1, waits[0] + 2});
}

}  // namespace
}  // namespace cobatch
