// The figures of the HTML page. Each is bounded in size, however many cases there are, and is empty where the
// record has nothing for it.
#pragma once

#include <span>
#include <string>

#include "harness/record/record.h"

namespace cobatch {

std::string grid_figure(const Result& result);
std::string spread_figure(const Finding& finding);
std::string answers_figure(const Finding& finding);
std::string demand_figure(const Finding& finding);
std::string load_figure(const Result& result);
std::string sweep_figures(std::span<const Result> results);

}  // namespace cobatch
