#include "engine/runtime/engine.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/model/forward.h"
#include "engine/runtime/paging.h"

namespace cobatch {
namespace {

class Server {
 public:
  Server(const Model& model, EngineParts& parts, std::span<const Request> requests, Observer& observer)
      : end_tokens_(model.config.end_tokens),
        parts_(parts),
        observer_(observer),
        paging_(model.config, parts, requests),
        forward_(model, *parts.ops, *parts.router, observer, parts.dispatcher.get()) {
    for (const Request& request : requests) sequences_.push_back({&request, request.prompt});
  }

  std::vector<std::vector<Token>> run() {
    for (size_t index = 0; !std::ranges::all_of(sequences_, &Sequence::finished); ++index) {
      for (size_t request = 0; request < sequences_.size(); ++request) prepare(request, index);
      const std::vector<Chunk> chunks = parts_.scheduler->plan(sequences_, index);
      if (chunks.empty()) {
        index = next_arrival(index) - 1;
        continue;
      }
      lay_out(index, chunks);
      advance(forward_.run(step_, paging_.layers()));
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
  // Plays the request's script for this step.
  void prepare(size_t request, size_t index) {
    Sequence& sequence = sequences_[request];
    const Script& script = sequence.request->script;
    if (!sequence.active(index)) return;
    sequence.cancelled = script.cancel && *script.cancel <= index;
    if (sequence.cancelled || (sequence.computed > 0 && std::ranges::count(script.preempt, index) > 0)) {
      observer_.on_event(request, sequence.cancelled ? Event::kCancelled : Event::kPreempted,
                         sequence.computed);
      paging_.release(sequence);
    }
    if (sequence.cancelled) return;
    if (sequence.computed == 0 && paging_.resume(sequence) > 0)
      observer_.on_event(request, Event::kCacheHit, sequence.computed);

    const std::vector<Token>& guesses = sequence.request->guesses;
    const size_t known = std::min(guesses.size(), sequence.request->max_tokens - 1);
    const size_t wanted = script.teacher_forced ? known : sequence.decoding() ? script.draft : 0;
    const auto ahead = std::span(guesses).first(known).subspan(std::min(known, sequence.generated()));
    sequence.drafts.assign(ahead.begin(),
                           ahead.begin() + static_cast<ptrdiff_t>(std::min(wanted, ahead.size())));
  }

  size_t next_arrival(size_t index) const {
    size_t next = SIZE_MAX;
    for (const Sequence& sequence : sequences_) {
      if (sequence.active(index))
        throw RunError("the scheduler planned nothing at step {}, with requests waiting", index);
      if (!sequence.finished()) next = std::min(next, sequence.request->script.arrival);
    }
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
      paging_.grow(sequence, sequence.computed + chunk.rows);
      if (chunk.rows < sequence.pending()) observer_.on_event(chunk.request, Event::kCut, chunk.rows);
      const auto number = static_cast<uint32_t>(step_.segments.size());
      step_.segments.push_back({chunk.request, step_.rows(), chunk.rows, sequence.computed, sequence.pages});
      for (uint32_t offset = 0; offset < chunk.rows; ++offset) {
        const auto position = static_cast<uint32_t>(sequence.computed + offset);
        const size_t known = sequence.tokens.size();
        if (position + 1 >= known) step_.sampled.push_back(step_.rows());
        step_.tokens.push_back(position < known ? sequence.tokens[position]
                                                : sequence.drafts[position - known]);
        step_.places.push_back({number, offset, position});
      }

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
    size_t first = 0;  // into step_.sampled
    for (const Segment& segment : step_.segments) {
      size_t end = first;
      while (end < logits.count && step_.sampled[end] < segment.first_row + segment.rows) ++end;
      Sequence& sequence = sequences_[segment.request];
      extend(segment.request, logits.rows(first, end - first), std::span(step_.sampled).subspan(first));
      // Keys behind a rejected draft are left where they are, to be overwritten.
      sequence.computed = std::min(segment.cached + segment.rows, sequence.tokens.size() - 1);
      paging_.publish(sequence, segment.cached);
      if (sequence.finished()) paging_.release(sequence);
      first = end;
    }
  }

  // Samples row after row, for as long as each sample confirms the draft that the next row was fed.
  void extend(size_t request, ConstRows logits, std::span<const size_t> rows) {
    Sequence& sequence = sequences_[request];
    for (size_t i = 0; i < logits.count; ++i) {
      const Sample sample = parts_.sampler->sample(logits[i], sequence);
      observer_.on_sample(rows[i], sample);
      sequence.tokens.push_back(sample.token);
      sequence.ended = sequence.request->stops_at_end && std::ranges::count(end_tokens_, sample.token) > 0;
      if (i + 1 == logits.count || sequence.ended) break;
      const bool accepted = sample.token == sequence.drafts[i];
      observer_.on_event(request, accepted ? Event::kDraftAccepted : Event::kDraftRejected, 1);
      if (!accepted) break;
    }
  }

  std::span<const Token> end_tokens_;
  EngineParts& parts_;
  Observer& observer_;
  Paging paging_;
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
  const Token largest = std::max(std::ranges::max(request.prompt),
                                 request.guesses.empty() ? 0 : std::ranges::max(request.guesses));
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
