#pragma once

#include <span>
#include <string>

#include "harness/record/record.h"
#include "harness/report/console.h"

namespace cobatch {

// One scenario's table, with the explanations below it.
std::string render_terminal(std::span<const Result> results, const Console& console);

// What there is to say of one result beyond its row. May be empty.
std::string render_details(const Result& result, const Console& console);

}  // namespace cobatch
