#include "engine/runtime/engine.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/model/forward.h"
#include "engine/runtime/kv_cache.h"

namespace cobatch {
namespace {

size_t pages_needed(std::span<const Request> requests, size_t page_size) {
  size_t pages = 0;
  for (const Request& request : requests) pages += ceil_div(request.positions(), page_size);
  return pages;
}

class Server {
 public:
  Server(const Model& model, EngineParts& parts, std::span<const Request> requests, Observer& observer)
      : parts_(parts),
        observer_(observer),
        cache_(model.config, parts.page_size, pages_needed(requests, parts.page_size),
               parts.router->log_width(), *parts.ops),
        forward_(model, *parts.ops, *parts.router, observer) {
    parts.pages->reset(pages_needed(requests, parts.page_size));
    for (const Request& request : requests) sequences_.push_back({&request, request.prompt, 0, {}});
  }

  std::vector<std::vector<Token>> run() {
    for (size_t index = 0; !std::ranges::all_of(sequences_, &Sequence::finished); ++index) {
      const std::vector<Chunk> chunks = parts_.scheduler->plan(sequences_, index);
      if (chunks.empty()) {
        index = next_arrival(index) - 1;
        continue;
      }
      lay_out(index, chunks);
      advance(forward_.run(step_, cache_.layers()));
    }
    std::vector<std::vector<Token>> answers;
    answers.reserve(sequences_.size());
    for (const Sequence& sequence : sequences_) {
      const auto generated = std::span(sequence.tokens).subspan(sequence.request->prompt.size());
      answers.emplace_back(generated.begin(), generated.end());
    }
    return answers;
  }

 private:
  size_t next_arrival(size_t index) const {
    size_t next = SIZE_MAX;
    for (const Sequence& sequence : sequences_) {
      if (sequence.request->arrival > index) next = std::min(next, sequence.request->arrival);
    }
    if (next == SIZE_MAX)
      throw RunError("the scheduler planned nothing at step {}, with requests waiting", index);
    return next;
  }

  void lay_out(size_t index, std::span<const Chunk> chunks) {
    step_.index = index;
    step_.tokens.clear();
    step_.places.clear();
    step_.segments.clear();
    step_.sampled.clear();
    const size_t longest = std::ranges::max(chunks, {}, &Chunk::rows).rows;
    for (const Chunk& chunk : chunks) {
      Sequence& sequence = sequences_[chunk.request];
      while (sequence.pages.size() * parts_.page_size < sequence.computed + chunk.rows) {
        sequence.pages.push_back(parts_.pages->take());
      }
      const auto number = static_cast<uint32_t>(step_.segments.size());
      step_.segments.push_back({chunk.request, step_.rows(), chunk.rows, sequence.computed, sequence.pages});
      for (uint32_t offset = 0; offset < chunk.rows; ++offset) {
        const auto position = static_cast<uint32_t>(sequence.computed + offset);
        step_.tokens.push_back(sequence.tokens[position]);
        step_.places.push_back({number, offset, position});
      }
      if (chunk.rows == sequence.pending()) step_.sampled.push_back(step_.rows() - 1);
      if (parts_.padding.kind == PadTo::kLongest) pad(number, chunk.rows, longest);
    }
    pad(step_.segments.size(), 0, parts_.padding.bucket(step_.rows()) - step_.rows());
  }

  void pad(uint32_t sequence, uint32_t offset, size_t end) {
    for (; offset < end; ++offset) {
      step_.tokens.push_back(0);
      step_.places.push_back({sequence, offset, 0, true});
    }
  }

  void advance(ConstRows logits) {
    for (const Segment& segment : step_.segments) sequences_[segment.request].computed += segment.rows;
    for (size_t i = 0; i < logits.count; ++i) {
      Sequence& sequence = sequences_[step_.request_of(step_.sampled[i])];
      const Sample sample = parts_.sampler->sample(logits[i], sequence);
      observer_.on_sample(step_.sampled[i], sample);
      sequence.tokens.push_back(sample.token);
      if (!sequence.finished()) continue;
      for (const uint32_t page : sequence.pages) parts_.pages->release(page);
    }
  }

  EngineParts& parts_;
  Observer& observer_;
  KvCache cache_;
  Forward forward_;
  std::vector<Sequence> sequences_;
  Step step_;
};

}  // namespace

void check_request(const Request& request, const ModelConfig& config) {
  if (request.prompt.empty()) throw InputError("the prompt has no tokens");
  if (request.max_tokens == 0) throw InputError("max_tokens must be at least 1");
  if (request.max_tokens > config.max_positions || request.positions() > config.max_positions) {
    throw InputError("{} prompt tokens and {} generated ones exceed the model's context of {}",
                     request.prompt.size(), request.max_tokens, config.max_positions);
  }
  const Token largest = std::ranges::max(request.prompt);
  if (largest >= config.vocab) {
    throw InputError("token id {} is outside the vocabulary, which ends at {}", largest, config.vocab - 1);
  }
}

std::vector<std::vector<Token>> serve(const Model& model, EngineParts& parts,
                                      std::span<const Request> requests, Observer& observer) {
  for (const Request& request : requests) check_request(request, model.config);
  return Server(model, parts, requests, observer).run();
}

}  // namespace cobatch
