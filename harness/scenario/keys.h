#pragma once

#include "harness/scenario/type.h"

namespace cobatch {

// Limits on a scenario, all far above real use.
constexpr size_t kMaxScenarioBytes = size_t{16} << 20;
constexpr size_t kMaxBatchSize = 16'384;
constexpr size_t kMaxRequestTokens = 1'048'576;
constexpr size_t kMaxBatchTokens = 67'108'864;
constexpr size_t kMaxRequests = 100'000;  // of [[probe]], and of [[request]]
constexpr size_t kMaxCases = 10'000'000;
constexpr size_t kMaxRows = 2000;
constexpr size_t kMaxThreads = 1024;

// Every key of a scenario file.
const Type& scenario_type();

// The options of the routing procedure: an engine's `capacity` table, less its lists.
Type capacity_type();

}  // namespace cobatch
