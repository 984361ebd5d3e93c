#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace cobatch {

struct FilePrompt {
  std::string name;  // "prompt-3" for the third, unless the file gives one
  std::string text;
  size_t line = 0;  // from 1
};

// Each line that is not blank is a prompt. In a .jsonl file it is a JSON string, or an object with "prompt"
// or "text", and perhaps "name". There is at least one prompt, and no two have the same name.
std::vector<FilePrompt> read_prompts(const std::filesystem::path& path);

}  // namespace cobatch
