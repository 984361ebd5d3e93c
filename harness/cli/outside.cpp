#include "harness/cli/outside.h"

#include "engine/base/text.h"
#include "harness/scenario/keys.h"
#include "harness/scenario/server_suite.h"

namespace cobatch {
namespace {

void check_key(const OutsideOptions& options) {
  if (options.key_variable.empty()) return;
  if (!options.url)
    throw InputError("--api-key-env needs --server, so that a key goes only to a URL that you chose");
  // No message repeats the name, as the key itself may have been given by mistake.
  const std::string_view key = environment(options.key_variable.c_str());
  if (key.empty()) throw InputError("the variable that --api-key-env names is empty or not set");
  if (std::ranges::any_of(key, [](char letter) { return letter <= ' ' || letter > '~'; }))
    throw InputError(
        "the variable that --api-key-env names holds a space, a line break or another odd character");
}

void check_server(const Scenario& scenario, const EngineSpec& engine, const OutsideOptions& options) {
  const ServerSpec server = options.applied_to(*engine.server);
  const auto refuse = [&](std::string_view cause) {
    throw InputError("{}:{}: {}", scenario.path, engine.line, cause);
  };
  if (server.url.empty()) refuse("the server has no 'url', and there is no --server");
  if (server.chat && server.api != ServerApi::kOpenAi) refuse("chat needs the API 'openai'");
  if (options.flush_cache && server.api != ServerApi::kVllm && server.api != ServerApi::kSglang)
    refuse("--flush-cache works only with the APIs 'vllm' and 'sglang'");
}

}  // namespace

void add_outside_options(Command& command, OutsideOptions& options) {
  command.option("--server", "URL", "The server to test, in place of the scenario's",
                 [&](const std::string& url) { options.url = server_root(url); });
  command.choice("--api", options.api, "The server's API");
  command.text("--served-model", "NAME", options.model,
               "The model to ask for (default: the first that it lists)");
  command.flag("--chat", options.chat, "With --api openai, use chat completions");
  command.text("--metric", "NAME", options.metric, "A gauge at /metrics that counts running requests");
  command.text("--api-key-env", "NAME", options.key_variable, "The variable that holds the key for --server");
  command.text("--ca-file", "FILE", options.ca_file,
               "The authorities that may sign the server's certificate");
  command.number("--wait", options.wait_seconds, 0.0, 1e6, "Seconds to wait for a server that is starting");
  command.number("--reply-timeout", options.reply_seconds, 0.001, 1e6,
                 "Seconds for each reply of a server or program (default 300)");
  command.count("--concurrency", options.concurrency, kMaxBatchSize,
                "The most requests to send a server at once (default 128)");
  command.flag("--flush-cache", options.flush_cache, "Empty the server's prefix cache before each run");
}

Suite select_suite(Selection selection, const OutsideOptions& options) {
  check_key(options);
  if (!options.ca_file.empty() && !std::filesystem::is_regular_file(options.ca_file))
    throw InputError("--ca-file: there is no file {}", options.ca_file);
  if (selection.paths.empty()) {
    if (!options.url || !options.api) throw InputError("give a scenario, or --server URL and --api NAME");
    selection.built_in = std::make_shared<const Scenario>(server_suite(*options.url, *options.api));
  }
  Suite suite = select_suite(selection);
  for (const Job& job : suite.jobs) {
    for (const Job::Row& row : job.rows) {
      if (row.engine->server) check_server(*job.scenario, *row.engine, options);
    }
  }
  if (suite.urls.empty() && !suite.jobs.empty() &&
      (options.url || options.api || options.model || options.metric || options.chat))
    throw InputError("no selected [[engine]] has a 'server', so the options for one would have no effect");
  if (options.url && suite.urls.size() - suite.urls.count("") > 1)
    throw InputError("--server would replace several different URLs; choose a row with --engine");
  return suite;
}

}  // namespace cobatch
