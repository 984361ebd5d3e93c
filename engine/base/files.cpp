#include "engine/base/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "engine/base/error.h"

namespace cobatch {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

// A rename would replace a link, a pipe or a device instead of writing through it.
bool is_stream(const fs::path& path) {
  const bool descriptor = path == "/dev/stdout" || path == "/dev/stderr" || path.parent_path() == "/dev/fd";
  return descriptor || (fs::exists(path) && !fs::is_regular_file(path));
}
fs::path behind_links(const fs::path& path) { return fs::weakly_canonical(fs::absolute(path)); }

bool write_all(const fs::path& path, std::string_view content, bool durable) {
  std::FILE* file = std::fopen(path.c_str(), durable ? "wb" : "ab");
  if (file == nullptr) return false;
  const bool written = std::fwrite(content.data(), 1, content.size(), file) == content.size() &&
                       std::fflush(file) == 0 && (!durable || fsync(fileno(file)) == 0);
  return std::fclose(file) == 0 && written;
}

}  // namespace

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  size_ = fs::file_size(path_, error);
  if (error) throw InputError("{}: cannot read: {}", path_.string(), error.message());
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) throw InputError("{}: cannot read: {}", path_.string(), last_error());
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::read(size_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count <= 0) {
      throw RunError("{}: cannot read: {}", path_.string(), count < 0 ? last_error() : "the file shrank");
    }
    offset += count;
    bytes = bytes.subspan(count);
  }
}

std::string InputFile::read_text(size_t offset, size_t length) const {
  std::string text(length, '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

std::string read_file(const fs::path& path, size_t max_bytes) {
  const InputFile file(path);
  if (file.size() > max_bytes) {
    throw InputError("{}: the file has {} bytes; the limit is {}", path.string(), file.size(), max_bytes);
  }
  return file.read_text(0, file.size());
}

void check_writable(const fs::path& path) {
  if (fs::is_directory(path)) throw InputError("{}: cannot write: it is a folder", path.string());
  const fs::path needed = is_stream(path) ? path : behind_links(path).parent_path();
  if (access(needed.c_str(), W_OK) != 0)
    throw InputError("{}: cannot write: {}", path.string(), last_error());
}

void write_file(const fs::path& path, std::string_view content) {
  if (is_stream(path)) {
    if (!write_all(path, content, false)) throw RunError("{}: cannot write: {}", path.string(), last_error());
    return;
  }
  const fs::path target = behind_links(path);
  const fs::path draft = target.parent_path() / fmt::format(".cobatch-{}.tmp", getpid());
  if (!write_all(draft, content, true) || std::rename(draft.c_str(), target.c_str()) != 0) {
    const std::string cause = last_error();
    unlink(draft.c_str());
    throw RunError("{}: cannot write: {}", path.string(), cause);
  }
}

}  // namespace cobatch
