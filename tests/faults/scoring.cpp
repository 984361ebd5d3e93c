#include "tests/faults/scoring.h"

#include <algorithm>
#include <map>

#include "tests/support/draws.h"

namespace cobatch {
namespace {

constexpr std::string_view kTinyModel = "preset = \"tiny\"\n";
constexpr size_t kVocab = 256;

const Scenario& tiny_scenario() {
  static const Scenario scenario = parse_scenario("[model]\n" + std::string(kTinyModel), "tiny.toml");
  return scenario;
}

CheckOptions with_fault(const Fault& fault, size_t threshold) {
  CheckOptions options;
  options.replacements = fault.plant(threshold);
  return options;
}

Result replay(const Workload& workload, const CheckOptions& options) {
  const Scenario written =
      parse_scenario(write_scenario(workload, tiny_scenario().engines[0], kTinyModel), "found.toml");
  return ScenarioCheck(written, options).run(written.engines[0]);
}

// The recipes see what a client sees: tokens, and for one of them the logits behind a logprob.
class Recipes {
 public:
  Recipes(std::shared_ptr<const Target> target, uint64_t seed) : target_(std::move(target)), draws_(seed) {}

  bool needle() {
    const Request needle{one_line(), 128};
    const std::vector<Token> alone = run({needle}, 0).answer;
    for (int trial = 0; trial < 5; ++trial) {
      std::vector<Request> batch(draws_.between(64, 128));
      for (Request& request : batch) request = {one_line(), 128};
      const size_t place = draws_.between(0, batch.size() - 1);
      batch[place] = needle;
      if (run(batch, place).answer != alone) return true;
    }
    return false;
  }

  bool alone_against_together() {
    std::vector<Member> batch(32);
    for (Member& member : batch) member = {"", {one_line(), 16, {0.6F, 0, 1, 1234}}, 0};
    const Run together = target_->run(batch, {});
    return std::ranges::any_of(together.traces, [&](const Trace& trace) {
      const Trace alone = run({batch[trace.member].request}, 0);
      return digest({&trace, 1}, target_->points()).answer != digest({&alone, 1}, target_->points()).answer;
    });
  }

  bool single() {
    const Request request{one_line(), 100};
    const std::vector<Token> alone = run({request}, 0).answer;
    for (size_t copies = 2; copies <= 20; ++copies) {
      if (run(std::vector(copies, request), 0).answer != alone) return true;
    }
    return false;
  }

  // Cuts of 1, 511, 2,048 and 4,097 characters, at four characters to a token.
  bool prefix() {
    const std::vector<Token> text = draws_.tokens(1024, kVocab);
    std::map<size_t, std::vector<Token>> answers;
    for (size_t size = 10; size < 20; ++size) {
      std::vector<Member> batch(size);
      for (Member& member : batch)
        member = {"", {{text.begin(), text.begin() + draws_.one_of({1, 128, 512, 1024})}, 32}, 0};
      for (const Trace& trace : target_->run(batch, {.prefix_cache = true}).traces) {
        if (answers.try_emplace(trace.prompt_length, trace.answer).first->second != trace.answer) return true;
      }
    }
    return false;
  }

 private:
  std::vector<Token> one_line() { return draws_.tokens(draws_.between(8, 24), kVocab); }

  Trace run(const std::vector<Request>& requests, size_t watched) const {
    std::vector<Member> batch;
    batch.reserve(requests.size());
    for (const Request& request : requests) batch.push_back({"", request});
    batch[watched].probe = 0;
    return target_->run(batch, {}).traces.front();
  }

  std::shared_ptr<const Target> target_;
  Draws draws_;
};

}  // namespace

std::vector<Fault> all_faults() {
  std::vector<Fault> faults;
  for (const auto& family : {kernel_faults(), routing_faults(), lifecycle_faults()})
    faults.insert(faults.end(), family.begin(), family.end());
  std::ranges::sort(faults, {}, &Fault::id);
  return faults;
}

size_t draw_threshold(const Fault& fault, uint64_t seed) {
  const float span = math::log(static_cast<float>(fault.most + 1) / static_cast<float>(fault.least));
  return std::min(fault.most, static_cast<size_t>(static_cast<float>(fault.least) *
                                                  math::exp(span * Random(seed).fork(fault.id).unit(0))));
}

HuntScore score_hunt(const Fault& fault, size_t threshold, const HuntOptions& options) {
  const CheckOptions check = with_fault(fault, threshold);
  HuntScore score{hunt(tiny_scenario(), tiny_scenario().engines[0], check, options), {}};
  if (!score.hunt.failure) return score;
  const Workload& failure = *score.hunt.failure;
  const Result& result = score.replay.emplace(replay(failure, check));
  score.named =
      !result.findings.empty() && std::ranges::count(fault.culprits, result.findings[0].point.op) > 0;
  score.minimal = true;
  for (size_t item = 0; item < failure.items.size(); ++item) {
    Workload fewer = failure;
    fewer.items.erase(fewer.items.begin() + static_cast<ptrdiff_t>(item));
    if (std::ranges::any_of(fewer.items, &Workload::Item::watched) &&
        replay(fewer, check).depth != Depth::kNone)
      score.minimal = false;
  }
  return score;
}

std::array<bool, kRecipeNames.size()> score_recipes(const Fault& fault, size_t threshold, uint64_t seed) {
  const auto target =
      ScenarioCheck(tiny_scenario(), with_fault(fault, threshold)).prepare(tiny_scenario().engines[0]).target;
  constexpr std::array kRecipes{&Recipes::needle, &Recipes::alone_against_together, &Recipes::single,
                                &Recipes::prefix};
  std::array<bool, kRecipes.size()> found{};
  Team(default_threads()).run(found.size(), [&](size_t recipe, size_t) {
    found[recipe] = (Recipes(target, seed).*kRecipes[recipe])();
  });
  return found;
}

}  // namespace cobatch
