#include "harness/text/prompt_file.h"

#include <algorithm>
#include <unordered_map>

#include "engine/base/error.h"
#include "engine/base/files.h"
#include "engine/base/json_file.h"
#include "engine/base/names.h"
#include "harness/text/utf8.h"

namespace cobatch {
namespace {

constexpr size_t kMaxPromptFileBytes = size_t{64} << 20;
constexpr std::string_view kByteOrderMark = "\uFEFF";

// Lines end in LF, CRLF or CR. Files that were joined have a byte order mark at the start of each part.
std::string_view take_line(std::string_view& rest) {
  std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
  rest.remove_prefix(line.size());
  if (!rest.empty()) rest.remove_prefix(rest.starts_with("\r\n") ? 2 : 1);
  while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  return line;
}

nlohmann::json parse_json_line(std::string_view line, const std::string& origin) {
  try {
    return parse_json(line, origin);
  } catch (const InputError& error) {
    throw InputError("{}; each line of a .jsonl file must be a whole JSON value", error.what());
  }
}

void read_json_prompt(const std::string& origin, FilePrompt& prompt) {
  const nlohmann::json value = parse_json_line(prompt.text, origin);
  if (value.is_string()) {
    prompt.text = value.get<std::string>();
    return;
  }
  if (value.contains("prompt") == value.contains("text"))
    throw InputError(R"({}: expected a string, or an object with either "prompt" or "text")", origin);
  const auto string_at = [&](const char* key) {
    if (!value[key].is_string()) throw InputError(R"({}: "{}" must be a string)", origin, key);
    return value[key].get<std::string>();
  };
  prompt.text = string_at(value.contains("prompt") ? "prompt" : "text");
  if (value.contains("name") && !value["name"].is_null()) prompt.name = string_at("name");
}

}  // namespace

std::vector<FilePrompt> read_prompts(const std::filesystem::path& path) {
  const std::string content = read_file(path, kMaxPromptFileBytes);
  if (content.starts_with("\xFF\xFE") || content.starts_with("\xFE\xFF") ||
      content.find('\0') != std::string::npos)
    throw InputError("{}: it looks like UTF-16, or is not text; save it as UTF-8", path.string());
  const bool is_json = fold_name(path.extension().string()) == ".jsonl";

  std::vector<FilePrompt> prompts;
  std::unordered_map<std::string, size_t> line_of_name;
  std::string_view rest = content;
  for (size_t number = 1; !rest.empty(); ++number) {
    const std::string_view line = take_line(rest);
    if (line.find_first_not_of(" \t") == std::string_view::npos) continue;
    const std::string origin = fmt::format("{}:{}", path.string(), number);
    if (const size_t valid = utf8_prefix(line); valid < line.size()) {
      throw InputError(
          "{}: byte {} is 0x{:02X}, which is not UTF-8; if the file is Latin-1, save it as UTF-8", origin,
          valid + 1, static_cast<uint8_t>(line[valid]));
    }
    FilePrompt prompt{fmt::format("prompt-{}", prompts.size() + 1), std::string(line), number};
    if (is_json) read_json_prompt(origin, prompt);
    if (const auto [earlier, is_new] = line_of_name.emplace(prompt.name, number); !is_new)
      throw InputError("{}: line {} already has the name '{}'", origin, earlier->second, prompt.name);
    prompts.push_back(std::move(prompt));
  }
  if (prompts.empty()) throw InputError("{}: it holds no prompt", path.string());
  return prompts;
}

}  // namespace cobatch
