#include "harness/targets/server/logprobs.h"

#include <cmath>
#include <numeric>

#include "engine/base/text.h"
#include "harness/targets/server/code_points.h"

namespace cobatch {
namespace {

// vLLM and OpenAI put this in place of anything lower, and llama-server the lowest float.
constexpr double kFloor = -9999;

bool has_four_decimals(double value) { return std::round(value * 1e4) / 1e4 == value; }

}  // namespace

// Leaves in the reading only what can be compared. Nothing if that is no evidence.
std::optional<Hash> LogprobReader::fingerprint(Reading& reading) {
  using Candidate = Reading::Candidate;
  std::vector<Candidate>& top = reading.top;
  if (std::isnan(reading.score.value_or(0)) ||
      std::ranges::any_of(top, [](const Candidate& candidate) { return std::isnan(candidate.score); })) {
    reading = {reading.token, {}, {}};
  }
  if (reading.score <= kFloor) reading.score.reset();
  std::erase_if(top, [](const Candidate& candidate) { return candidate.score <= kFloor; });
  std::ranges::sort(top, [](const Candidate& a, const Candidate& b) {
    return std::tie(b.score, a.token) < std::tie(a.score, b.token);
  });
  top.resize(std::min(top.size(), top_));

  std::vector<double> values;
  Hasher hasher;
  for (const Candidate& candidate : top) {
    values.push_back(candidate.score);
    // Which of several tied tokens makes the end of the list is left to chance.
    if (candidate.score > top.back().score) hasher.add(hash_bytes(std::as_bytes(std::span(candidate.token))));
  }
  if (reading.score) values.push_back(*reading.score);
  // A lone 0 is a placeholder, or a certainty that would hide any change.
  if (std::ranges::all_of(values, [](double value) { return value == 0; })) return std::nullopt;
  widest_ = std::max({widest_, top.size(), size_t{1}});
  rounded_ = rounded_ && std::ranges::all_of(values, has_four_decimals);
  if (sums_.size() < 2) sums_.insert(std::reduce(values.begin(), values.end()));
  hasher.add(std::as_bytes(std::span(values)));
  return hasher.digest();
}

Trace LogprobReader::trace(Completion completion, size_t prompt_length) {
  Trace trace;
  trace.sparse = true;
  trace.prompt_length = prompt_length;
  trace.answer = completion.text ? to_code_points(*completion.text) : completion.tokens;
  trace.text = std::move(completion.text);
  trace.readings = std::move(completion.readings);
  if (!trace.text) trace.readings.resize(trace.answer.size());
  for (size_t i = 0; i < trace.readings.size(); ++i) {
    if (!trace.text) trace.readings[i].token = token_label(trace.answer[i]);
    Visit& visit = trace.visits.emplace_back(Visit{prompt_length - 1 + i, 0, {}});
    if (const std::optional<Hash> hash = fingerprint(trace.readings[i])) visit.hashes = {*hash};
    ++tokens_;
    seen_ += visit.hashes.size();
  }
  return trace;
}

std::vector<std::string> LogprobReader::remarks() const {
  if (!saw_any()) return {"the server gave no usable logprobs, so only answers were compared"};
  std::vector<std::string> remarks{fmt::format(
      "compared tokens, and the top {} at {} of them; a difference that stays inside the model cannot show",
      counted(widest_, "logprob"), seen_ == tokens_ ? "all" : fmt::format("{}%", 100 * seen_ / tokens_))};
  if (rounded_)
    remarks.emplace_back("the logprobs have at most four decimals, so a smaller difference rarely shows");
  return remarks;
}

std::optional<std::string> LogprobReader::doubt() const {
  if (sums_.size() != 1) return std::nullopt;
  return "every token had the same logprobs, so they cannot be the model's";
}

}  // namespace cobatch
