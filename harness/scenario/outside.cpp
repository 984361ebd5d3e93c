#include "harness/scenario/outside.h"

#include <curl/curl.h>

#include "engine/base/json_file.h"
#include "harness/scenario/sections.h"

namespace cobatch {
namespace {

ServerSpec read_server(const Value& table) {
  ServerSpec server;
  if (table.find("api") == nullptr)
    table.fail(fmt::format("a server needs 'api'; {}", suggest("", enum_names(ServerApi{}))));
  if (const Value* url = table.find("url")) server.url = url->blaming([&] { return server_root(url->text); });
  table.read("api", server.api);
  table.read("model", server.model);
  table.read("chat", server.chat);
  table.read("metric", server.metric);
  table.read("top_logprobs", server.top_logprobs);
  table.read("extra", server.extra);
  if (server.chat && server.api != ServerApi::kOpenAi) table.fail("'chat' needs api = \"openai\"");
  if (!table.blaming([&] { return parse_json(server.extra, "'extra'").is_object(); }))
    table.fail("'extra' must hold a JSON object");
  return server;
}

ProgramSpec read_program(const Value& table, const std::filesystem::path& folder) {
  ProgramSpec program;
  for (const Value& word : table.list("command")) {
    if (word.text.find('\0') != std::string::npos) word.fail("a command cannot hold a zero byte");
    program.command.push_back(word.text);
  }
  std::string below = ".";
  table.read("folder", below);
  program.folder = std::filesystem::absolute(folder / below);
  if (!std::filesystem::is_directory(program.folder))
    table.fail(fmt::format("there is no folder {}", (folder / below).string()));
  program.folder = std::filesystem::canonical(program.folder);
  return program;
}

// A setting that nothing reads would look tested without being so.
void refuse_idle_keys(const Value& table, std::string_view kind) {
  for (const Value& entry : table.items) {
    if (entry.key == kind || find_name(entry.key, spellings("name", "expect", "cause"))) continue;
    const bool outside = entry.key == "vocab" || entry.key == "folder";
    if (kind.empty() && outside)
      entry.fail(
          fmt::format("'{}' needs {}a 'command'", entry.key, entry.key == "vocab" ? "a 'server' or " : ""));
    if (!kind.empty() && (!outside || (entry.key == "folder" && kind == "server")))
      entry.fail(fmt::format("'{}' cannot go with '{}'", entry.key, kind));
  }
}

}  // namespace

std::string server_root(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) -> std::optional<std::string> {
    char* text = nullptr;
    if (curl_url_get(parsed.get(), which, &text, 0) != CURLUE_OK) return std::nullopt;
    return std::unique_ptr<char, decltype(&curl_free)>(text, curl_free).get();
  };
  // No message repeats the URL, as it may hold a password.
  if (url.find('\0') != std::string::npos ||
      curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK ||
      (part(CURLUPART_SCHEME) != "http" && part(CURLUPART_SCHEME) != "https")) {
    throw InputError("a server's URL must look like http://127.0.0.1:8080 or https://host/path");
  }
  if (part(CURLUPART_USER) || part(CURLUPART_PASSWORD) || url.find_first_of("?#") != std::string::npos)
    throw InputError(
        "a server's URL cannot hold a user, a password, '?' or '#'; for a key, see --api-key-env");
  std::string root = part(CURLUPART_URL).value();
  for (const std::string_view end : {"/", "/v1"}) {
    if (root.ends_with(end) && !root.ends_with("://v1")) root.resize(root.size() - end.size());
  }
  return root;
}

bool read_outside_engine(const Value& table, const std::filesystem::path& folder, EngineSpec& engine) {
  const Value* given = table.find("server") != nullptr ? table.find("server") : table.find("command");
  refuse_idle_keys(table, given != nullptr ? given->key : "");
  if (given == nullptr) return false;
  engine.definition = fmt::format("{} = {}\n", given->key, given->toml());
  engine.inputs +=
      given->canonical({"url"}) + table.canonical({"name", "server", "command", "folder", "expect", "cause"});
  if (given->key == "server") {
    engine.server = read_server(*given);
  } else {
    engine.program = read_program(table, folder);
    engine.definition += fmt::format("folder = {}\n", toml_string(engine.program->folder.string()));
  }
  return true;
}

}  // namespace cobatch
