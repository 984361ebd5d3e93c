#pragma once

#include "engine/model/forward.h"
#include "engine/runtime/paging.h"
#include "harness/targets/engine_target.h"
#include "harness/targets/program/protocol.h"

namespace cobatch {

// The program's side of the protocol, on the reference engine.
class EngineSpeaker : private Observer {
 public:
  EngineSpeaker(const ModelSource& source, const EngineSettings& settings, const Machine& machine);

  // A message that makes no sense is an InputError.
  Json answer(const nlohmann::json& message);

 private:
  // What a reset starts afresh.
  struct State {
    State(const Model& model, EngineParts made, std::vector<Request> sized, Observer& observer);

    EngineParts parts;
    std::vector<Request> requests;  // only their lengths count
    Paging paging;
    Forward forward;
    std::vector<Sequence> sequences;
  };

  Json greet() const;
  void reset(const std::vector<size_t>& lengths);
  void check(const protocol::Row& row) const;
  Step lay_out();
  Json run_step();

  bool watches(size_t request) const override;
  void on_output(TracePoint point, size_t row, std::span<const float> values) override;
  void on_cache_entry(size_t request, size_t index, std::span<const Bf16> entry) override;
  void on_cache_read(TracePoint point, size_t row) override;

  ModelSource source_;
  std::shared_ptr<const Model> model_;
  EngineTarget target_;
  std::shared_ptr<const Tokenizer> tokenizer_;  // once text has come
  std::optional<State> state_;
  std::vector<protocol::Row> rows_;  // of the present step
  std::vector<Json> hashes_;         // by token of that step
  Hasher cache_hasher_;
};

}  // namespace cobatch
