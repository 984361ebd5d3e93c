#include "engine/base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "engine/base/error.h"

namespace cobatch {

Buffer host_buffer(size_t bytes) {
  constexpr size_t kCacheLine = 64;
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool huge = bytes >= kHugePage;
  void* data = nullptr;
  if (posix_memalign(&data, huge ? kHugePage : kCacheLine, std::max<size_t>(bytes, 1)) != 0) {
    throw RunError("out of memory: {} more bytes were needed", bytes);
  }
  if (huge) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // only a hint, so it may fail
  return {data, bytes, std::free};
}

void check_fits_in_memory(std::string_view what, double bytes) {
  static const auto installed = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (bytes > installed) {
    throw RunError("{} would take {:.1f} GB, and this machine has {:.1f} GB", what, bytes / 1e9,
                   installed / 1e9);
  }
}

}  // namespace cobatch
