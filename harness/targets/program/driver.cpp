#include "harness/targets/program/driver.h"

#include <numeric>

#include "engine/numerics/random.h"
#include "engine/numerics/reduce.h"
#include "engine/runtime/sampler.h"

namespace cobatch {
namespace {

// The list under `key`, which must have this many items. An empty one may be left out.
const nlohmann::json& sized_list(const nlohmann::json& object, const char* key, size_t size) {
  static const nlohmann::json kEmpty = nlohmann::json::array();
  const nlohmann::json& list = object.contains(key) ? object.at(key) : kEmpty;
  if (!list.is_array() || list.size() != size) throw InputError("'{}' must be a list of {}", key, size);
  return list;
}

Reading read_best(std::span<const float> logits, Token token) {
  constexpr size_t kShown = 5;
  std::vector<Token> best(logits.size());
  std::iota(best.begin(), best.end(), 0);
  const auto end = best.begin() + static_cast<ptrdiff_t>(std::min(kShown, best.size()));
  std::ranges::partial_sort(best, end, std::greater(), [&](Token id) { return logits[id]; });
  Reading reading{token_label(token), logits[token], {}};
  for (const Token id : std::span(best.begin(), end)) reading.top.push_back({token_label(id), logits[id]});
  return reading;
}

class Driver {
 public:
  Driver(Link& link, const protocol::Hello& hello, std::span<const Member> members)
      : link_(link),
        hello_(hello),
        members_(members),
        traces_(members.size()),
        contexts_(members.size(), {0}) {
    for (const Member& member : members) sequences_.push_back({&member.request, member.request.prompt});
  }

  Run run(size_t step_tokens) {
    Json lengths = Json::array();
    for (const Member& member : members_) lengths.push_back(member.request.positions());
    link_.ask({{"op", "reset"}, {"lengths", lengths}}, [](const nlohmann::json&) {});
    Scheduler scheduler(step_tokens);
    for (size_t step = 0; !std::ranges::all_of(sequences_, &Sequence::finished); ++step) {
      for (size_t request = 0; request < sequences_.size(); ++request) play_script(request, step);
      if (const std::vector<Chunk> chunks = scheduler.plan(sequences_, step); !chunks.empty())
        run_step(chunks);
    }
    for (size_t member = 0; member < members_.size(); ++member) {
      if (!members_[member].probe) continue;
      Trace& trace = run_.traces.emplace_back(std::move(traces_[member]));
      trace.member = member;
      trace.prompt_length = members_[member].request.prompt.size();
      const std::span answer = std::span(sequences_[member].tokens).subspan(trace.prompt_length);
      trace.answer.assign(answer.begin(), answer.end());
    }
    return std::move(run_);
  }

 private:
  void note(size_t request, Event event) {
    run_.events.add(event);
    traces_[request].events.add(event);
  }

  void play_script(size_t request, size_t step) {
    Sequence& sequence = sequences_[request];
    if (!sequence.active(step)) return;
    const Script& script = sequence.request->script;
    sequence.cancelled = script.cancel && *script.cancel <= step;
    if (sequence.cancelled || (sequence.computed > 0 && std::ranges::count(script.preempt, step) > 0)) {
      note(request, sequence.cancelled ? Event::kCancelled : Event::kPreempted);
      sequence.computed = 0;
    }
    const std::vector<Token>& guesses = sequence.request->guesses;
    const size_t wanted = script.teacher_forced ? guesses.size() : sequence.decoding() ? script.draft : 0;
    const size_t end =
        std::min({sequence.generated() + wanted, guesses.size(), sequence.request->max_tokens - 1});
    sequence.drafts.clear();
    for (size_t i = sequence.generated(); i < end; ++i) sequence.drafts.push_back(guesses[i]);
  }

  void run_step(std::span<const Chunk> chunks) {
    std::vector<protocol::Row> rows;
    size_t tokens = 0;
    const auto decodes = [&](const Chunk& chunk) { return sequences_[chunk.request].decoding(); };
    const bool mixed = std::ranges::any_of(chunks, decodes) && !std::ranges::all_of(chunks, decodes);
    for (const Chunk& chunk : chunks) {
      const Sequence& sequence = sequences_[chunk.request];
      protocol::Row& row = rows.emplace_back(
          protocol::Row{chunk.request, sequence.computed, {}, 0, members_[chunk.request].probe.has_value()});
      const size_t known = sequence.tokens.size();
      for (size_t position = row.position; position < row.position + chunk.rows; ++position) {
        row.tokens.push_back(position < known ? sequence.tokens[position]
                                              : sequence.drafts[position - known]);
        row.logits += position + 1 >= known ? 1 : 0;
      }
      if (chunk.rows < sequence.pending()) note(chunk.request, Event::kCut);
      if (mixed) note(chunk.request, Event::kJoined);
      traces_[chunk.request].company = std::max(traces_[chunk.request].company, chunks.size());
      tokens += chunk.rows;
    }
    Shapes::note(run_.shapes.step_rows, tokens);
    Shapes::note(run_.shapes.step_requests, rows.size());
    link_.ask({{"op", "step"}, {"rows", encode(rows)}}, [&](const nlohmann::json& reply) {
      const nlohmann::json& outputs = sized_list(reply, "rows", rows.size());
      for (size_t i = 0; i < rows.size(); ++i) take(rows[i], outputs[i]);
    });
  }

  // Token after token, for as long as each sample confirms the draft that the next one was fed.
  void take(const protocol::Row& row, const nlohmann::json& output) {
    Sequence& sequence = sequences_[row.request];
    const nlohmann::json& logits = sized_list(output, "logits", row.logits);
    const nlohmann::json* hashes =
        row.watch && !hello_.points.empty() ? &sized_list(output, "hashes", row.tokens.size()) : nullptr;
    const size_t unsampled = row.tokens.size() - row.logits;
    for (size_t i = 0; i < row.tokens.size(); ++i) {
      if (i > unsampled) {
        const bool accepted = row.tokens[i] == sequence.tokens.back();
        note(row.request, accepted ? Event::kDraftAccepted : Event::kDraftRejected);
        if (!accepted) break;
      }
      if (row.watch)
        visit(row.request, row.position + i, row.tokens[i],
              hashes != nullptr ? hashes->at(i) : nlohmann::json::array());
      if (i >= unsampled) sample(row, protocol::read_logits(logits[i - unsampled], hello_.vocab));
    }
    sequence.computed = std::min(row.position + row.tokens.size(), sequence.tokens.size() - 1);
  }

  void visit(size_t request, size_t position, Token token, const nlohmann::json& hashes) {
    if (!hashes.is_array() || hashes.size() != hello_.points.size())
      throw InputError("each token needs {} 'hashes', one for each point", hello_.points.size());
    std::vector<uint64_t>& contexts = contexts_[request];
    contexts.resize(position + 1);
    contexts.push_back(Random(contexts.back()).bits(token));
    Trace& trace = traces_[request];
    trace.visits.push_back({position, contexts.back(), {}});
    for (const nlohmann::json& hash : hashes) {
      std::optional<std::string> text;
      decode(hash, text, "hashes");
      record(trace, std::as_bytes(text ? std::span(*text) : std::span<char>()), text.has_value());
    }
  }

  void sample(const protocol::Row& row, std::span<const float> logits) {
    Sequence& sequence = sequences_[row.request];
    const bool finite = all_finite(logits);
    if (finite && std::ranges::min(logits) == std::ranges::max(logits))
      throw InputError("all logits of a token are equal, so they cannot be a model's");
    const Token token = sampler_.sample(logits, sequence).token;
    sequence.tokens.push_back(token);
    if (!row.watch) return;
    Trace& trace = traces_[row.request];
    record(trace, std::as_bytes(logits), finite);
    record(trace, std::as_bytes(std::span(&token, 1)), true);
    trace.readings.push_back(finite ? read_best(logits, token) : Reading{token_label(token), {}, {}});
  }

  static void record(Trace& trace, std::span<const std::byte> bytes, bool finite) {
    Visit& visit = trace.visits.back();
    const Location here{visit.position, visit.hashes.size()};
    if (!finite) trace.non_finite = std::min(trace.non_finite.value_or(here), here);
    visit.hashes.push_back(hash_bytes(bytes));
  }

  Link& link_;
  const protocol::Hello& hello_;
  std::span<const Member> members_;
  std::vector<Sequence> sequences_;
  std::vector<Trace> traces_;                    // by member
  std::vector<std::vector<uint64_t>> contexts_;  // by member, then by the number of tokens so far
  Sampler sampler_;
  Run run_;
};

}  // namespace

Run drive(Link& link, const protocol::Hello& hello, std::span<const Member> members, size_t step_tokens) {
  return Driver(link, hello, members).run(step_tokens);
}

}  // namespace cobatch
