#pragma once

#include <algorithm>

#include "engine/base/error.h"
#include "harness/targets/target.h"

namespace cobatch {

// What only the person who runs the command may choose, and no scenario file.
struct OutsideOptions {
  // In place of every server's.
  std::optional<std::string> url;
  std::optional<ServerApi> api;
  std::optional<std::string> model;
  std::optional<std::string> metric;
  bool chat = false;

  std::string key_variable;  // its value goes to `url` and nowhere else
  std::string ca_file;
  double wait_seconds = 0;
  double reply_seconds = 300;
  size_t concurrency = 128;
  bool flush_cache = false;

  ServerSpec applied_to(ServerSpec server) const {
    server.url = url.value_or(server.url);
    server.api = api.value_or(server.api);
    server.model = model.value_or(server.model);
    server.metric = metric.value_or(server.metric);
    server.chat = server.chat || chat;
    return server;
  }
};

// An engine that is not ours: no part of it can be switched off, and its bits hold on no other machine.
class OutsideTarget : public Target {
 public:
  const Reach& reach() const final { return reach_; }
  const std::vector<Point>& points() const final { return points_; }
  std::optional<std::string> obstacle(const Conditions&) const final { return std::nullopt; }  // see Reach
  bool portable() const final { return false; }
  std::vector<Suspect> suspects(const Point&) const final { return {}; }
  Cause owner(const Point&) const final { return Cause::kUnknown; }

  virtual std::vector<Token> tokenize(const std::string& text) const = 0;

 protected:
  // Throws if the engine has no such token.
  void check_vocab(std::span<const Member> members) const {
    for (const Member& member : members) {
      const Token largest = std::ranges::max(member.request.prompt);
      if (largest < reach_.vocab) continue;
      throw RunError("'{}' has token id {}, and the {}'s vocabulary ends at {}; see the key 'vocab'",
                     member.name, largest, name_of(reach_.kind), reach_.vocab - 1);
    }
  }

  Reach reach_;
  std::vector<Point> points_;
};

inline std::string token_label(Token token) { return "id " + std::to_string(token); }

}  // namespace cobatch
