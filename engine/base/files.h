#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace cobatch {

// A file that many threads may read at once. It is read, not mapped, so that a checkpoint does not count
// twice in the memory of the process.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::filesystem::path& path() const { return path_; }
  size_t size() const { return size_; }
  void read(size_t offset, std::span<std::byte> bytes) const;
  std::string read_text(size_t offset, size_t length) const;

 private:
  std::filesystem::path path_;
  size_t size_ = 0;
  int descriptor_ = -1;
};

// The whole file. One above `max_bytes` is refused unread.
std::string read_file(const std::filesystem::path& path, size_t max_bytes);

// Throws an InputError if write_file has no chance, so that a long run does not end in a lost result.
void check_writable(const std::filesystem::path& path);

// Replaces the file whole or leaves it as it was. Pipes and devices are written to directly.
void write_file(const std::filesystem::path& path, std::string_view content);

}  // namespace cobatch
