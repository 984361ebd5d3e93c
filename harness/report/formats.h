// The record in each format for files and CI services. In all of them, users' text stays text.
#pragma once

#include <string>

#include "harness/record/record.h"

namespace cobatch {

std::string render_markdown(const Record& record);
std::string render_csv(const Record& record);
std::string render_junit(const Record& record);
std::string render_html(const Record& record);

// Workflow commands for GitHub Actions, which shows at most 10 errors of a step.
std::string render_annotations(const Record& record);

// Markdown of at most `max_bytes`: what failed comes first, and the rest as far as it fits.
std::string render_step_summary(const Record& record, size_t max_bytes);

}  // namespace cobatch
