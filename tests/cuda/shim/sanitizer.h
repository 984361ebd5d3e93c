#pragma once

#if defined(__SANITIZE_ADDRESS__)
#define COBATCH_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define COBATCH_ASAN
#endif
#endif

// Without ASan, its macros do nothing.
#include <sanitizer/asan_interface.h>
