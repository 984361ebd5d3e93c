#pragma once

#include "harness/scenario/scenario.h"

namespace cobatch {

// Stands where a file's path would.
constexpr std::string_view kServerSuitePath = "(default suite)";

// What runs on a server when no file is given.
Scenario server_suite(const std::string& url, ServerApi api);

}  // namespace cobatch
