#include "harness/targets/server/http.h"

#include <curl/curl.h>

#include <cmath>
#include <thread>

#include "engine/base/json_file.h"
#include "engine/base/text.h"

namespace cobatch {

void with_backoff(FunctionRef<void()> action) {
  constexpr int kTries = 6;
  constexpr double kLongestPause = 30;
  for (int tried = 1;; ++tried) {
    try {
      action();
      return;
    } catch (const Busy& busy) {
      if (tried == kTries)
        throw RunError("the server is still overloaded after {} tries: {}", kTries, busy.what());
      const double pause = std::max(busy.seconds, std::ldexp(0.05, tried));
      std::this_thread::sleep_for(std::chrono::duration<double>(std::min(pause, kLongestPause)));
    }
  }
}

struct Http::Handles {
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi{curl_multi_init(), curl_multi_cleanup};
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers{
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all};
};

Http::Http(std::string root, const OutsideOptions& options)
    : root_(std::move(root)), options_(options), handles_(std::make_unique<Handles>()) {
  if (options.url == root_ && !options.key_variable.empty()) key_ = environment(options.key_variable.c_str());
  curl_slist_append(handles_->headers.get(), "Expect:");  // saves a round trip, which would part a batch
  if (!key_.empty()) curl_slist_append(handles_->headers.get(), ("Authorization: Bearer " + key_).c_str());
}

Http::~Http() = default;

Http::Call::Call(Http& http, const std::string& route, const nlohmann::json* body)
    : http_(http),
      handle_(curl_easy_init()),
      name_((body != nullptr ? "POST " : "GET ") + http.root_ + route) {
  bool accepted = true;
  const auto set = [&](CURLoption option, auto value) {
    accepted = curl_easy_setopt(handle_, option, value) == CURLE_OK && accepted;
  };
  set(CURLOPT_URL, (http.root_ + route).c_str());
  set(CURLOPT_PROXY, "");
  set(CURLOPT_USERAGENT, "cobatch/" COBATCH_VERSION);
  set(CURLOPT_HTTPHEADER, http.handles_->headers.get());
  set(CURLOPT_TIMEOUT_MS, std::lround(std::ceil(1000 * http.options_.reply_seconds)));
  set(CURLOPT_CONNECTTIMEOUT, 20L);
  set(CURLOPT_WRITEFUNCTION, take);
  set(CURLOPT_WRITEDATA, this);
  set(CURLOPT_PRIVATE, this);
  if (!http.options_.ca_file.empty()) set(CURLOPT_CAINFO, http.options_.ca_file.c_str());
  if (body != nullptr) {
    set(CURLOPT_COPYPOSTFIELDS, body->dump().c_str());
    // On a reused connection libcurl may silently send again, and an idle one ties up a thread of
    // llama-server.
    set(CURLOPT_FRESH_CONNECT, 1L);
    set(CURLOPT_FORBID_REUSE, 1L);
  }
  if (!accepted || curl_multi_add_handle(http.handles_->multi.get(), handle_) != CURLM_OK)
    outcome_ = CURLE_FAILED_INIT;
}

Http::Call::~Call() {
  curl_multi_remove_handle(http_.handles_->multi.get(), handle_);
  curl_easy_cleanup(handle_);
  http_.held_bytes_ -= reply_.size();
}

size_t Http::Call::take(const char* bytes, size_t, size_t count, void* call) {
  Call& self = *static_cast<Call*>(call);
  if (self.http_.held_bytes_ + count > kMaxReplyBytes) return 0;
  self.http_.held_bytes_ += count;
  self.reply_.append(bytes, count);
  return count;
}

void Http::Call::check_transfer() const {
  const auto outcome = static_cast<CURLcode>(outcome_.value());
  switch (outcome) {
    case CURLE_OK:
      return;
    case CURLE_COULDNT_CONNECT:
    case CURLE_COULDNT_RESOLVE_HOST:
      throw Unreachable("{}: cannot connect ({}); for a server that is starting, see --wait", name_,
                        curl_easy_strerror(outcome));
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
      throw Unreachable("{}: the reply was cut off after {}", name_, counted(reply_.size(), "byte"));
    case CURLE_OPERATION_TIMEDOUT:
      throw Unreachable("{}: timed out; --reply-timeout allows {:g} s", name_, http_.options_.reply_seconds);
    case CURLE_WRITE_ERROR:
      throw RunError("{}: the replies exceed {} MiB, which is the limit", name_, kMaxReplyBytes >> 20);
    case CURLE_PEER_FAILED_VERIFICATION:
      throw RunError("{}: the TLS certificate cannot be verified; for a private authority, see --ca-file",
                     name_);
    default:
      throw RunError("{}: {}", name_, curl_easy_strerror(outcome));
  }
}

// The server's own message where it has the usual form.
std::string Http::Call::excerpt() const {
  std::string words;
  try {
    const nlohmann::json reply = parse_json(reply_, "");
    const nlohmann::json& error = reply.contains("error") ? reply.at("error") : reply;
    words = error.contains("message") && error.at("message").is_string()
                ? error.at("message").get<std::string>()
                : error.dump();
  } catch (const InputError&) {
    words = reply_;
  }
  return fmt::format("{:.300}", http_.redact(words));
}

const std::string& Http::Call::text() const {
  check_transfer();
  long status = 0;
  curl_easy_getinfo(handle_, CURLINFO_RESPONSE_CODE, &status);
  if (status == 200) return reply_;
  if (status / 100 == 3)
    throw Refused(fmt::format("{}: status {}, and redirects are not followed", name_, status), status);
  const std::string message = fmt::format("{}: status {}: {}{}", name_, status, excerpt(),
                                          status == 401 && http_.key_.empty() ? "; see --api-key-env" : "");
  if (status != 429 && status != 503) throw Refused(message, status);
  curl_off_t seconds = 0;
  curl_easy_getinfo(handle_, CURLINFO_RETRY_AFTER, &seconds);
  throw Busy(message, static_cast<double>(seconds));
}

nlohmann::json Http::Call::json() const {
  nlohmann::json reply;
  try {
    reply = parse_json(text(), name_);
  } catch (const InputError&) {
    throw RunError("{}: the reply is not valid JSON: {}", name_, excerpt());
  }
  if (reply.contains("error") && !reply.at("error").is_null()) throw RunError("{}: {}", name_, excerpt());
  return reply;
}

void Http::advance(double seconds) {
  CURLM* multi = handles_->multi.get();
  int count = 0;
  if (curl_multi_poll(multi, nullptr, 0, static_cast<int>(std::ceil(1000 * seconds)), nullptr) != CURLM_OK ||
      curl_multi_perform(multi, &count) != CURLM_OK) {
    throw RunError("libcurl failed");
  }
  while (const CURLMsg* message = curl_multi_info_read(multi, &count)) {
    Call* call = nullptr;
    curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call);
    call->outcome_ = message->data.result;
  }
}

std::unique_ptr<Http::Call> Http::fetch(const std::string& route, const nlohmann::json* body) {
  auto call = std::make_unique<Call>(*this, route, body);
  while (!call->done()) advance(1);
  return call;
}

nlohmann::json Http::post(const std::string& route, const nlohmann::json& body) {
  nlohmann::json reply;
  with_backoff([&] { reply = fetch(route, &body)->json(); });
  return reply;
}

nlohmann::json Http::look_up(const std::string& route) {
  try {
    nlohmann::json reply;
    with_backoff([&] { reply = fetch(route)->json(); });
    return reply;
  } catch (const Refused&) {
    return nlohmann::json::object();  // a refusal that matters comes again at the first completion
  }
}

std::string Http::redact(std::string text) const {
  constexpr std::string_view kMask = "[key]";
  if (key_.empty()) return text;
  std::string masked;
  size_t start = 0;
  for (size_t at = 0; (at = text.find(key_, start)) != std::string::npos; start = at + key_.size())
    masked.append(text, start, at - start).append(kMask);
  return masked.append(text, start);
}

}  // namespace cobatch
