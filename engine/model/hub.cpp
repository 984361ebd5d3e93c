#include "engine/model/hub.h"

#include <algorithm>
#include <cctype>

#include "engine/base/error.h"
#include "engine/base/files.h"
#include "engine/base/text.h"

namespace cobatch {
namespace {

namespace fs = std::filesystem;

bool is_hub_word(std::string_view word) {
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  return !word.empty() && word[0] != '.' && word[0] != '-' && std::ranges::all_of(word, allowed);
}

// The first of huggingface_hub's variables that is set.
fs::path hub_cache() {
  const std::pair<const char*, const char*> places[] = {{"HF_HUB_CACHE", ""},
                                                        {"HUGGINGFACE_HUB_CACHE", ""},
                                                        {"HF_HOME", "hub"},
                                                        {"XDG_CACHE_HOME", "huggingface/hub"}};
  const fs::path home = environment("HOME");
  for (const auto& [variable, rest] : places) {
    const std::string_view value = environment(variable);
    if (!value.empty()) return (value.starts_with("~/") ? home / value.substr(2) : fs::path(value)) / rest;
  }
  return home / ".cache/huggingface/hub";
}

struct HubName {
  std::string_view org;
  std::string_view name;
  std::string_view revision = "main";

  explicit HubName(std::string_view text) {
    const size_t at = text.find('@');
    if (at != std::string_view::npos) revision = text.substr(at + 1);
    text = text.substr(0, at);
    org = text.substr(0, text.find('/'));
    name = text.substr(std::min(text.size(), org.size() + 1));
  }
};

}  // namespace

bool is_hub_name(std::string_view name) {
  const HubName parts(name);
  return is_hub_word(parts.org) && is_hub_word(parts.name) && is_hub_word(parts.revision) &&
         !name.ends_with(".json");
}

std::string download_command(std::string_view name) {
  const HubName parts(name);
  return fmt::format("hf download {}/{}{}", parts.org, parts.name,
                     parts.revision == "main" ? "" : fmt::format(" --revision {}", parts.revision));
}

fs::path find_in_hub_cache(std::string_view name) {
  const HubName parts(name);
  const fs::path repository = hub_cache() / fmt::format("models--{}--{}", parts.org, parts.name);
  const fs::path reference = repository / "refs" / parts.revision;
  std::string commit =
      fs::is_regular_file(reference) ? read_file(reference, 256) : std::string(parts.revision);
  std::erase_if(commit, [](unsigned char letter) { return std::isspace(letter) != 0; });
  fs::path folder = repository / "snapshots" / commit;
  if (fs::exists(folder / "config.json")) return folder;
  throw InputError(
      "'{}' is neither a file nor a folder, nor a model in {}; if it is on Hugging Face, run: {}", name,
      hub_cache().string(), download_command(name));
}

}  // namespace cobatch
