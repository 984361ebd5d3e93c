#include <algorithm>
#include <utility>

#include "tests/faults/faults.h"

namespace cobatch {
namespace {

class WatchedScheduler final : public Scheduler {
 public:
  WatchedScheduler(std::unique_ptr<Scheduler> inner,
                   std::function<void(std::span<const Sequence>, std::span<const Chunk>, size_t)> watch)
      : inner_(std::move(inner)), watch_(std::move(watch)) {}

  std::vector<Chunk> plan(std::span<const Sequence> sequences, size_t step) override {
    std::vector<Chunk> chunks = inner_->plan(sequences, step);
    watch_(sequences, chunks, step);
    return chunks;
  }

 private:
  std::unique_ptr<Scheduler> inner_;
  std::function<void(std::span<const Sequence>, std::span<const Chunk>, size_t)> watch_;
};

// A match that runs right up to the prompt's last token ends on the wrong page.
struct EdgeMismatch final : PrefixCache {
  std::vector<uint32_t> match(std::span<const Token> tokens, size_t page_size) const override {
    std::vector<uint32_t> pages = PrefixCache::match(tokens, page_size);
    if (pages.size() > 1 && pages.size() * page_size + 1 == tokens.size()) pages.back() = pages.front();
    return pages;
  }
};

// Hands out a cancelled request's first page again, whoever else holds it.
struct EagerFree final : PageAllocator {
  uint32_t take() override {
    if (!stolen) return PageAllocator::take();
    share(*stolen);
    return *std::exchange(stolen, std::nullopt);
  }
  std::optional<uint32_t> stolen;
};

void free_shared_pages_on_cancel(EngineParts& parts) {
  auto allocator = std::make_unique<EagerFree>();
  const auto watch = [&stolen = allocator->stolen, held = std::vector<std::vector<uint32_t>>()](
                         std::span<const Sequence> sequences, auto, size_t) mutable {
    held.resize(sequences.size());
    for (size_t i = 0; i < sequences.size(); ++i) {
      const auto shares = [&](const Sequence& other) {
        return !other.pages.empty() && other.pages[0] == held[i][0];
      };
      if (sequences[i].cancelled && !held[i].empty() && std::ranges::any_of(sequences, shares))
        stolen = held[i][0];
      held[i] = sequences[i].pages;
    }
  };
  parts.scheduler = std::make_unique<WatchedScheduler>(std::move(parts.scheduler), watch);
  parts.pages = std::move(allocator);
}

struct ShortRecompute final : FaultyOps {
  using FaultyOps::FaultyOps;
  void store_kv(ConstRows keys, ConstRows values, std::span<const Segment> segments,
                const KvPages& cache) override {
    std::vector<Segment> stored(segments.begin(), segments.end());
    const bool poisoning = keys.stride == 0;  // no step is running then
    for (size_t i = 0; i < stored.size() && !poisoning; ++i)
      stored[i].rows -= facts->running[i].generated() > 0 && !facts->running[i].decoding() ? 1 : 0;
    FaultyOps::store_kv(keys, values, stored, cache);
  }
};

// Lets `change` alter the settings and the logits of each sample.
class MisledSampler final : public Sampler {
 public:
  struct Draw {
    const StepFacts& step;
    size_t threshold;
    Sampling& sampling;
    std::vector<float>& logits;
  };
  MisledSampler(EngineParts& parts, size_t threshold, std::function<void(Draw)> change)
      : facts_(watch_steps(parts)), threshold_(threshold), change_(std::move(change)) {}

  Sample sample(std::span<const float> logits, const Sequence& sequence) override {
    Request request = *sequence.request;
    std::vector<float> changed(logits.begin(), logits.end());
    change_({*facts_, threshold_, request.sampling, changed});
    return Sampler::sample(changed, {&request, sequence.tokens});
  }

 private:
  std::shared_ptr<const StepFacts> facts_;
  size_t threshold_;
  std::function<void(Draw)> change_;
};

using Draw = MisledSampler::Draw;

auto sampler_fault(const std::function<void(Draw)>& change) {
  return [=](size_t threshold) {
    return Replacements{nullptr, [=](EngineParts& parts) {
                          parts.sampler = std::make_unique<MisledSampler>(parts, threshold, change);
                        }};
  };
}

void drop_seeds_beside_unseeded(Draw draw) {
  const auto is_unseeded = [](const Sequence& other) {
    return other.request->sampling.temperature > 0 && !other.request->sampling.seed;
  };
  if (std::ranges::any_of(draw.step.running, is_unseeded)) draw.sampling.seed.reset();
}

// Logits are bf16. From T rows on, a tie at the cut keeps the higher token.
void change_the_tie_rule(Draw draw) {
  for (float& logit : draw.logits) logit = widen(to_operand(logit));
  if (draw.sampling.top_k == 0 || draw.step.running.size() < draw.threshold) return;
  std::vector<float> sorted = draw.logits;
  std::ranges::sort(sorted, std::greater());
  const float cut = sorted[draw.sampling.top_k - 1];
  if (sorted[draw.sampling.top_k] == cut) *std::ranges::find(draw.logits, cut) = sorted.back();
}

auto always(void (*plant)(EngineParts&)) {
  return [=](size_t) { return Replacements{nullptr, plant}; };
}

}  // namespace

std::shared_ptr<const StepFacts> watch_steps(EngineParts& parts) {
  const auto facts = std::make_shared<StepFacts>();
  parts.scheduler = std::make_unique<WatchedScheduler>(std::move(parts.scheduler),
                                                       [facts](auto sequences, auto chunks, size_t step) {
                                                         *facts = {step, {}};
                                                         for (const Chunk& chunk : chunks)
                                                           facts->running.push_back(sequences[chunk.request]);
                                                       });
  return facts;
}

std::vector<Fault> lifecycle_faults() {
  return {
      {"F1", "a prefix match that ends on a page's edge", 1, 1, {"kv_read"}, always([](EngineParts& parts) {
         parts.prefixes = std::make_unique<EdgeMismatch>();
       })},
      {"F2", "cancelling frees a shared page", 1, 1, {"kv_read"}, always(free_shared_pages_on_cancel)},
      {"F3", "recomputing is one token short", 1, 1, {"kv_read"}, ops_fault<ShortRecompute>()},
      {"G1", "the last seed wins", 1, 1, {"token"}, sampler_fault([](Draw draw) {
         draw.sampling.seed = draw.step.running.back().request->sampling.seed;
       })},
      {"G2", "draws keyed on the step", 1, 1, {"token"}, sampler_fault([](Draw draw) {
         draw.sampling.seed = draw.sampling.seed.value_or(0) + draw.step.index;
       })},
      {"G3",
       "seeds dropped beside an unseeded request",
       1,
       1,
       {"token"},
       sampler_fault(drop_seeds_beside_unseeded)},
      {"G4", "another top-k tie rule from T rows", 2, 64, {"token"}, sampler_fault(change_the_tie_rule)},
  };
}

}  // namespace cobatch
