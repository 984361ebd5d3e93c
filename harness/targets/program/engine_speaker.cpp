#include "harness/targets/program/engine_speaker.h"

#include "engine/numerics/reduce.h"
#include "harness/scenario/keys.h"

namespace cobatch {
namespace {

template <class T>
T need(const nlohmann::json& message, const char* key) {
  T value{};
  decode(message.contains(key) ? message.at(key) : nlohmann::json(), value, key);
  return value;
}

}  // namespace

EngineSpeaker::State::State(const Model& model, EngineParts made, std::vector<Request> sized,
                            Observer& observer)
    : parts(std::move(made)),
      requests(std::move(sized)),
      paging(model.config, parts, requests),
      forward(model, *parts.ops, *parts.router, observer, parts.dispatcher.get()) {
  for (const Request& request : requests) sequences.push_back({&request, {}});
}

EngineSpeaker::EngineSpeaker(const ModelSource& source, const EngineSettings& settings,
                             const Machine& machine)
    : source_(source), model_(load_model(source, machine)), target_(model_, settings, machine) {}

Json EngineSpeaker::answer(const nlohmann::json& message) {
  const auto op = need<std::string>(message, "op");
  if (op == "hello") return greet();
  if (op == "reset") {
    reset(need<std::vector<size_t>>(message, "lengths"));
    return Json::object();
  }
  if (op == "step") {
    rows_ = need<std::vector<protocol::Row>>(message, "rows");
    return run_step();
  }
  if (op != "tokenize") throw InputError("there is no op '{}'", op);
  if (!tokenizer_) tokenizer_ = tokenizer_of(source_);
  return {{"tokens", tokenizer_->encode(need<std::string>(message, "text"))}};
}

Json EngineSpeaker::greet() const {
  std::vector<Point> points = target_.points();
  points.resize(points.size() - kHeadPoints);  // which not every token reaches
  return encode(protocol::Hello{protocol::kVersion, source_.name, model_->config.vocab,
                                model_->config.max_positions, points});
}

void EngineSpeaker::reset(const std::vector<size_t>& lengths) {
  std::vector<Request> requests;
  size_t tokens = 0;
  for (const size_t length : lengths) {
    if (length == 0 || length > model_->config.max_positions)
      throw InputError("a length must be from 1 to {}, not {}", model_->config.max_positions, length);
    tokens += length;
    if (tokens > kMaxBatchTokens)
      throw InputError("the lengths exceed {} in all, which is the limit", kMaxBatchTokens);
    requests.push_back({{0}, length});
  }
  Observer& observer = *this;
  state_.emplace(*model_, target_.make_parts(), std::move(requests), observer);
}

void EngineSpeaker::check(const protocol::Row& row) const {
  if (!state_ || row.request >= state_->sequences.size())
    throw InputError("no reset has named request {}", row.request);
  if (std::ranges::count(rows_, row.request, &protocol::Row::request) > 1)
    throw InputError("request {} has two rows", row.request);
  const Sequence& sequence = state_->sequences[row.request];
  if (row.position > sequence.computed)
    throw InputError("request {} holds only {} tokens", row.request, sequence.computed);
  if (row.logits > row.tokens.size() || row.position + row.tokens.size() > sequence.request->positions())
    throw InputError("request {} asks for more logits than it has tokens, or outgrows its length",
                     row.request);
  check_request({row.tokens}, model_->config);
}

Step EngineSpeaker::lay_out() {
  if (rows_.empty()) throw InputError("a step needs a row");
  for (const protocol::Row& row : rows_) check(row);
  Step step;
  for (const protocol::Row& row : rows_) {
    Sequence& sequence = state_->sequences[row.request];
    sequence.computed = row.position + row.tokens.size();
    state_->paging.grow(sequence, sequence.computed);
    const auto number = static_cast<uint32_t>(step.segments.size());
    step.segments.push_back({row.request, step.rows(), row.tokens.size(), row.position, sequence.pages});
    for (uint32_t offset = 0; offset < row.tokens.size(); ++offset) {
      if (offset + row.logits >= row.tokens.size()) step.sampled.push_back(step.rows());
      step.tokens.push_back(row.tokens[offset]);
      step.places.push_back({number, offset, static_cast<uint32_t>(row.position + offset)});
    }
  }
  return step;
}

Json EngineSpeaker::run_step() {
  const Step step = lay_out();
  hashes_.assign(step.rows(), Json::array());
  const ConstRows logits = state_->forward.run(step, state_->paging.layers());
  Json outputs = Json::array();
  size_t sampled = 0;
  auto hashes = hashes_.begin();
  for (const protocol::Row& row : rows_) {
    Json& output = outputs.emplace_back(Json{{"logits", Json::array()}});
    for (size_t i = 0; i < row.logits; ++i)
      output["logits"].push_back(protocol::write_logits(logits[sampled++]));
    if (row.watch) output["hashes"] = std::vector(hashes, hashes + std::ssize(row.tokens));
    hashes += std::ssize(row.tokens);
  }
  return {{"rows", outputs}};
}

bool EngineSpeaker::watches(size_t request) const {
  return std::ranges::any_of(rows_,
                             [&](const protocol::Row& row) { return row.request == request && row.watch; });
}

void EngineSpeaker::on_output(TracePoint point, size_t row, std::span<const float> values) {
  if (point.op < Op::kFinalNorm)
    hashes_[row].push_back(all_finite(values) ? Json(hash_bytes(std::as_bytes(values)).hex()) : Json());
}

void EngineSpeaker::on_cache_entry(size_t, size_t index, std::span<const Bf16> entry) {
  if (index == 0) cache_hasher_.reset();
  cache_hasher_.add(std::as_bytes(entry));
}

void EngineSpeaker::on_cache_read(TracePoint, size_t row) {
  hashes_[row].push_back(cache_hasher_.digest().hex());
}

}  // namespace cobatch
