#pragma once

#include <functional>
#include <optional>
#include <string>

namespace cobatch {

// Where a server says how many requests it is running. Waiting ones must not count, and neither must those on
// another replica, so of several numbers the largest is taken.
struct Gauge {
  std::string name;  // for reports
  std::string route;
  std::function<std::optional<size_t>(const std::string& reply)> read;
};

Gauge prometheus_gauge(const std::string& metric);

// llama-server's list of slots.
Gauge slots_gauge();

// SGLang's list of loads, at its newer route and its older one.
Gauge loads_gauge();
Gauge legacy_loads_gauge();

}  // namespace cobatch
