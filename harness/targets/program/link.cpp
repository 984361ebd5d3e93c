#include "harness/targets/program/link.h"

#include <unistd.h>

#include <csignal>
#include <cstring>

#include "engine/base/json_file.h"
#include "harness/targets/process/clock.h"
#include "harness/targets/program/protocol.h"

namespace cobatch {
namespace {

// Returns only if it fails.
void become(const ProgramSpec& spec, const std::string& key_variable, int channel) {
  std::vector<char*> arguments;
  arguments.reserve(spec.command.size() + 1);
  for (const std::string& word : spec.command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_DFL);
  unsetenv(key_variable.c_str());
  if (chdir(spec.folder.c_str()) == 0 && dup2(channel, STDIN_FILENO) >= 0 &&
      dup2(channel, STDOUT_FILENO) >= 0)
    execvp(arguments[0], arguments.data());
  send_all(channel,
           compact_json({{"error", fmt::format("it cannot be started: {}", std::strerror(errno))}}) + '\n');
}

}  // namespace

Link::Link(const ProgramSpec& spec, const OutsideOptions& options)
    : name_(spec.command.front()),
      reply_seconds_(options.reply_seconds),
      child_([&](int channel) { become(spec, options.key_variable, channel); }) {}

Link::~Link() {
  constexpr double kGraceSeconds = 2;
  const double deadline = steady_seconds() + kGraceSeconds;
  child_.finish(
      [&] { return steady_seconds() < deadline && child_.unread().size() <= protocol::kMaxLineBytes; });
}

std::string Link::exchange(const Json& message) {
  const double deadline = steady_seconds() + reply_seconds_;
  const auto overflows = [&] { return child_.unread().size() > protocol::kMaxLineBytes; };
  const auto patient = [&] { return steady_seconds() < deadline && !overflows(); };
  child_.send(compact_json(message) + '\n', patient);  // if it fails, the program's last words say more
  if (std::optional<std::string> line = child_.next_line(patient)) return *std::move(line);
  const bool ended = patient();
  const std::string how = child_.stop_and_describe();
  if (ended) throw InputError("{}", how);
  if (overflows())
    throw InputError("its reply exceeds {} MiB, which is the limit", protocol::kMaxLineBytes >> 20);
  throw InputError("timed out; --reply-timeout allows {:g} s", reply_seconds_);
}

void Link::ask(const Json& message, FunctionRef<void(const nlohmann::json&)> read) {
  try {
    const std::string line = exchange(message);
    const nlohmann::json reply = parse_json(line, fmt::format("its reply '{:.60}'", line));
    if (!reply.is_object()) throw InputError("its reply '{:.60}' is no JSON object", line);
    if (const auto error = reply.find("error"); error != reply.end())
      throw InputError("{:.1000}", error->is_string() ? error->get<std::string>() : error->dump());
    read(reply);
  } catch (const InputError& error) {
    throw RunError("the program '{}', at '{}': {}", name_, message.at("op").get<std::string>(), error.what());
  }
}

}  // namespace cobatch
