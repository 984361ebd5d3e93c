#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace cobatch {

class ScratchFile {
 public:
  ScratchFile(std::string_view name, std::string_view content)
      : path_(std::filesystem::temp_directory_path() / fmt::format("cobatch-{}-{}", getpid(), name)) {
    std::ofstream(path_, std::ios::binary) << content;
  }
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile() { unlink(path_.c_str()); }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace cobatch
