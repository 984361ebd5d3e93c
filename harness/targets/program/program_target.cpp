#include "harness/targets/program/program_target.h"

#include <mutex>

#include "harness/targets/program/driver.h"

namespace cobatch {
namespace {

protocol::Hello read_hello(const nlohmann::json& reply) {
  constexpr size_t kMaxLayers = 10'000;
  protocol::Hello hello;
  decode(reply, hello, "its reply");
  if (hello.protocol != protocol::kVersion)
    throw InputError("it speaks protocol {}, and this cobatch speaks {}", hello.protocol, protocol::kVersion);
  if (hello.vocab < 2) throw InputError("'vocab' must be at least 2");
  if (hello.max_positions == 0U) throw InputError("'max_positions' must be at least 1");
  for (const Point& point : hello.points) {
    if (point.op.empty() || point.op == "logits" || point.op == "token")
      throw InputError("a point cannot be named '{}'", point.op);
    if (point.layer >= kMaxLayers) throw InputError("a point's layer must be below {}", kMaxLayers);
  }
  return hello;
}

class ProgramTarget final : public OutsideTarget {
 public:
  ProgramTarget(const ProgramSpec& spec, const OutsideOptions& options) : link_(spec, options) {
    link_.ask({{"op", "hello"}, {"protocol", protocol::kVersion}},
              [&](const nlohmann::json& reply) { hello_ = read_hello(reply); });
    points_ = hello_.points;
    points_.insert(points_.end(), {{{}, "logits"}, {{}, "token"}});
    reach_.kind = TargetKind::kProgram;
    reach_.model = hello_.model;
    reach_.vocab = hello_.vocab;
    reach_.max_positions = std::min(hello_.max_positions.value_or(SIZE_MAX), kMaxRequestTokens);
    reach_.fixed = {AxisKind::kPrefixCache, AxisKind::kPageSize, AxisKind::kCache,  AxisKind::kPadTo,
                    AxisKind::kThreads,     AxisKind::kIsa,      AxisKind::kBackend};
    reach_.fixed.insert(kRankAxes.begin(), kRankAxes.end());
  }

  Depth sight() const override { return hello_.points.empty() ? Depth::kLogits : Depth::kTensors; }
  bool departs(const Conditions& conditions) const override {
    return step_tokens(conditions) != step_tokens({});
  }
  std::optional<std::string> doubt(const Load&) const override { return std::nullopt; }

  std::vector<std::string> remarks() const override {
    if (sight() == Depth::kTensors) return {};
    return {"the program gives no hashes of its ops, so only logits and tokens were compared"};
  }

  std::vector<Token> tokenize(const std::string& text) const override {
    const std::scoped_lock lock(mutex_);
    std::vector<Token> tokens;
    link_.ask({{"op", "tokenize"}, {"text", text}}, [&](const nlohmann::json& reply) {
      decode(reply.value("tokens", nlohmann::json()), tokens, "tokens");
    });
    return tokens;
  }

  Run run(std::span<const Member> members, const Conditions& conditions) const override {
    check_vocab(members);
    for (const Member& member : members) {
      if (member.request.positions() <= reach_.max_positions) continue;
      throw RunError("'{}' needs {} positions, and the program's context is {}", member.name,
                     member.request.positions(), reach_.max_positions);
    }
    const std::scoped_lock lock(mutex_);
    return drive(link_, hello_, members, step_tokens(conditions));
  }

 private:
  static size_t step_tokens(const Conditions& conditions) {
    return conditions.step_tokens.value_or(Scheduler::kDefaultStepTokens);
  }

  mutable std::mutex mutex_;
  mutable Link link_;
  protocol::Hello hello_;
};

}  // namespace

std::shared_ptr<const OutsideTarget> start_program(const ProgramSpec& spec, const OutsideOptions& options) {
  return std::make_shared<ProgramTarget>(spec, options);
}

}  // namespace cobatch
