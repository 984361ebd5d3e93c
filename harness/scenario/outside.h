// Engines other than the reference one, as a scenario names them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "engine/base/names.h"

namespace cobatch {

// Every model has at least this many tokens.
constexpr size_t kAssumedVocab = 256;

enum class ServerApi : uint8_t { kLlamaCpp, kVllm, kSglang, kOpenAi };
constexpr auto enum_names(ServerApi) { return spellings("llama.cpp", "vllm", "sglang", "openai"); }

struct ServerSpec {
  std::string url;  // empty until the command line gives one
  ServerApi api = ServerApi::kOpenAi;
  std::string model;
  bool chat = false;
  std::string metric;
  size_t top_logprobs = 5;
  std::string extra = "{}";
};

struct ProgramSpec {
  std::vector<std::string> command;
  std::filesystem::path folder;  // absolute
};

// What routes are appended to: the URL less a final "/" and "/v1". An InputError for anything but plain HTTP
// or HTTPS with no credentials.
std::string server_root(const std::string& url);

}  // namespace cobatch
