#pragma once

#include "harness/record/kernel_record.h"

namespace cobatch::kernel {

// An InputError if `old` lacks a call that `now` made, since nothing could be said of that call's bits.
Change compare_with(const Result& old, const Result& now);

}  // namespace cobatch::kernel
