// Stands in for libcuda.so.1, with host memory as the device's. A copy that leaves an allocation is an error.
#include <cobatch/plugin.h>

#include <cstdlib>
#include <cstring>
#include <map>

namespace {

std::map<const void*, size_t> allocations;

int copy(void* to, const void* from, size_t bytes, const void* on_device) {
  if (!allocations.contains(on_device) || allocations[on_device] < bytes) return 1;
  std::memcpy(to, from, bytes);
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the driver's names
COBATCH_EXPORT int cuInit(unsigned) { return std::getenv("NO_DEVICE") == nullptr ? 0 : 100; }
COBATCH_EXPORT int cuDeviceGet(int*, int) { return 0; }
COBATCH_EXPORT int cuDevicePrimaryCtxRetain(void**, int) { return 0; }
COBATCH_EXPORT int cuCtxSetCurrent(void*) { return 0; }
COBATCH_EXPORT int cuCtxSynchronize() { return 0; }
COBATCH_EXPORT int cuDriverGetVersion(int* version) {
  *version = 12040;
  return 0;
}
COBATCH_EXPORT int cuDeviceGetName(char* name, int size, int) {
  std::strncpy(name, "Fake GPU", size);
  return 0;
}
COBATCH_EXPORT int cuMemAlloc_v2(void** address, size_t bytes) {
  const int status = posix_memalign(address, 256, bytes);
  allocations[*address] = bytes;
  return status;
}
COBATCH_EXPORT int cuMemFree_v2(void* address) {
  allocations.erase(address);
  std::free(address);
  return 0;
}
COBATCH_EXPORT int cuMemcpyHtoD_v2(void* to, const void* from, size_t bytes) {
  return copy(to, from, bytes, to);
}
COBATCH_EXPORT int cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes) {
  return copy(to, from, bytes, from);
}
// NOLINTEND(readability-identifier-naming)
