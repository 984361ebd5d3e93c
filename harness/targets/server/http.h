#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "engine/base/function_ref.h"
#include "harness/targets/outside_target.h"

namespace cobatch {

// The server asks to be tried again later.
struct Busy : RunError {
  Busy(const std::string& message, double pause) : RunError("{}", message), seconds(pause) {}

  double seconds;  // that it asked for, or 0
};

// Nothing answers at the URL, or not yet.
struct Unreachable : RunError {
  using RunError::RunError;
};

// The server understood the request, and turned it down.
struct Refused : RunError {
  Refused(const std::string& message, long code) : RunError("{}", message), status(code) {}

  long status;
};

// Repeats `action` from its start while the server is busy, with growing pauses, up to six times in all.
void with_backoff(FunctionRef<void()> action);

// A client of one server. It contacts no other host: it uses no proxy, and follows no redirect.
class Http {
 public:
  static constexpr size_t kMaxReplyBytes = size_t{64} << 20;  // of all calls under way

  // One request. Destroying it abandons it.
  class Call {
   public:
    Call(Http& http, const std::string& route, const nlohmann::json* body);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

    bool done() const { return outcome_.has_value(); }

    // Of a call that is done. Anything but a whole reply with status 200 is a RunError that names the cause.
    const std::string& text() const;
    nlohmann::json json() const;

   private:
    friend Http;
    static size_t take(const char* bytes, size_t, size_t count, void* call);
    void check_transfer() const;
    std::string excerpt() const;

    Http& http_;
    void* handle_;
    std::string name_;  // such as "POST http://host/route"
    std::string reply_;
    std::optional<int> outcome_;
  };

  Http(std::string root, const OutsideOptions& options);
  Http(const Http&) = delete;
  Http& operator=(const Http&) = delete;
  ~Http();

  // Moves all calls along, for at most this long.
  void advance(double seconds);

  // One call, to its end: a POST if it has a body.
  std::unique_ptr<Call> fetch(const std::string& route, const nlohmann::json* body = nullptr);

  // With backoff.
  nlohmann::json post(const std::string& route, const nlohmann::json& body);

  // With backoff. An empty object if the server does not offer the route.
  nlohmann::json look_up(const std::string& route);

  // Takes the key out of a text that came from the server.
  std::string redact(std::string text) const;

 private:
  struct Handles;

  std::string root_;
  std::string key_;
  OutsideOptions options_;
  std::unique_ptr<Handles> handles_;
  size_t held_bytes_ = 0;
};

}  // namespace cobatch
