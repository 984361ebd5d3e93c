#include "tests/cuda/shim/host_device.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "engine/base/error.h"
#include "tests/cuda/shim/blocks.h"
#include "tests/cuda/shim/sanitizer.h"

namespace cobatch::shim {
namespace {

constexpr size_t kDeviceBytes = size_t{1} << 28;

using Regions = std::map<const void*, size_t>;

std::mutex device_mutex;  // one thread's queue runs at a time
Regions device_regions;
Regions pinned_regions;
size_t used_bytes = 0;
thread_local std::vector<std::function<void()>> queued;
thread_local size_t wait_count = 0;

bool holds(const Regions& regions, const void* address, size_t bytes) {
  auto region = regions.upper_bound(address);
  if (region == regions.begin()) return false;
  --region;
  return static_cast<const char*>(address) + bytes <=
         static_cast<const char*>(region->first) + region->second;
}

// ASan knows which words of the arguments point into the host's heap.
template <class Kernel>
void refuse_host_pointers([[maybe_unused]] const Kernel& call) {
#ifdef COBATCH_ASAN
  char* words[sizeof call / sizeof(void*)];
  std::memcpy(static_cast<void*>(words), &call, sizeof words);
  // The padding beside a small member holds stale bytes, which can look like a pointer.
  [[maybe_unused]] const auto pass_over = [&](const auto& member) {
    const size_t offset = reinterpret_cast<const char*>(&member) - reinterpret_cast<const char*>(&call);
    std::fill_n(words + offset / sizeof(void*), ceil_div(sizeof member, sizeof(void*)), nullptr);
  };
  if constexpr (requires { call.gate; }) pass_over(call.gate);
  if constexpr (requires { call.scale; }) pass_over(call.scale);
  if constexpr (requires { call.divisor; }) pass_over(call.divisor);
  if constexpr (requires { call.epsilon; }) pass_over(call.epsilon);
  for (char* word : words) {
    if (reinterpret_cast<uintptr_t>(word) >> 40 == 0 || holds(device_regions, word, 0)) continue;
    void* start = nullptr;
    size_t bytes = 0;
    const std::string_view kind = __asan_locate_address(word, nullptr, 0, &start, &bytes);
    if (kind == "heap" && word >= start && word < static_cast<char*>(start) + bytes &&
        __asan_address_is_poisoned(word) == 0)
      throw RunError("a kernel was handed host memory");
  }
#endif
}

void drain() {
  struct Access {
    Access() {
      for (const auto& [data, bytes] : device_regions) ASAN_UNPOISON_MEMORY_REGION(data, bytes);
    }
    ~Access() {
      for (const auto& [data, bytes] : device_regions) ASAN_POISON_MEMORY_REGION(data, bytes);
    }
  };
  if (queued.empty()) return;
  const std::scoped_lock lock(device_mutex);
  const Access access;
  for (const auto& work : std::exchange(queued, {})) work();
}

void* take(Regions& regions, size_t bytes) {
  void* data = nullptr;
  if (posix_memalign(&data, 256, bytes) != 0) throw std::bad_alloc();
  std::memset(data, 0xff, bytes);
  regions[data] = bytes;
  return data;
}

class HostDevice final : public cuda::Device {
 public:
  std::string name() const override { return "the host shim"; }
  size_t multiprocessors() const override { return 4; }  // so that small tests reach every kernel
  size_t free_bytes() const override {
    const std::scoped_lock lock(device_mutex);
    return kDeviceBytes - used_bytes;
  }

  Buffer allocate(size_t bytes) override {
    if (bytes > free_bytes()) throw out_of_memory(bytes);
    const std::scoped_lock lock(device_mutex);
    void* data = take(device_regions, bytes);
    ASAN_POISON_MEMORY_REGION(data, bytes);
    used_bytes += bytes;
    return {data, bytes, release};
  }

  Buffer allocate_pinned(size_t bytes) override {
    const std::scoped_lock lock(device_mutex);
    return {take(pinned_regions, bytes), bytes, release_pinned};
  }

  void copy(RowsOf<const std::byte> from, std::byte* to) override {
    queued.emplace_back([=] {
      const auto goes = [&](const Regions& source, const Regions& target) {
        return holds(source, from.data, (from.count - 1) * from.stride + from.width) &&
               holds(target, to, from.count * from.width);
      };
      if (!goes(device_regions, pinned_regions) && !goes(pinned_regions, device_regions))
        throw RunError("a copy is not between device memory and pinned memory");
      for (size_t row = 0; row < from.count; ++row)
        std::memcpy(to + row * from.width, from[row].data(), from.width);
    });
  }

  void launch(const cuda::Grid& grid, const cuda::Call& call) override {
    queued.emplace_back([=] {
      std::visit([](const auto& own) { refuse_host_pointers(own); }, call);
      run_kernel(grid, call);
    });
  }

  // A lone row is summed backwards, so that the batch shows as it would with cuBLAS.
  void library_product(RowsOf<const Bf16> x, RowsOf<const Bf16> weights, Rows y) override {
    queued.emplace_back([=] {
      for (size_t item = 0; item < y.count * y.width; ++item) {
        const Bf16* left = x[item / y.width].data();
        const Bf16* right = weights[item % y.width].data();
        float sum = 0.0F;
        for (size_t i = 0; i < x.width; ++i) {
          const size_t term = y.count == 1 ? x.width - 1 - i : i;
          sum += widen(left[term]) * widen(right[term]);
        }
        y[item / y.width][item % y.width] = sum;
      }
    });
  }

  void wait() override {
    ++wait_count;
    drain();
  }

 private:
  static void release(void* data) {
    drain();
    const std::scoped_lock lock(device_mutex);
    used_bytes -= device_regions.extract(data).mapped();
    std::free(data);
  }

  static void release_pinned(void* data) {
    const std::scoped_lock lock(device_mutex);
    pinned_regions.erase(data);
    std::free(data);
  }
};

}  // namespace

cuda::Device& host_device() {
  static HostDevice device;
  return device;
}

size_t waits() { return wait_count; }

}  // namespace cobatch::shim
