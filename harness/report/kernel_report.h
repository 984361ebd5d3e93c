#pragma once

#include <string>

#include "harness/record/kernel_record.h"
#include "harness/report/console.h"

namespace cobatch::kernel {

std::string render_text(const Record& record, const Console& console);

// For a reviewer: it stands alone, with versions, device, coverage and the commands that repeat it.
std::string render_markdown(const Record& record);

}  // namespace cobatch::kernel
