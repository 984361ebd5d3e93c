#include "harness/targets/server/gauge.h"

#include <algorithm>
#include <sstream>

#include "engine/base/error.h"
#include "engine/base/json_file.h"

namespace cobatch {
namespace {

std::optional<size_t> largest_sample(const std::string& page, const std::string& metric) {
  std::optional<size_t> largest;
  std::istringstream lines(page);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(metric + ' ') && !line.starts_with(metric + '{')) continue;
    std::istringstream rest(line.substr(line[metric.size()] == '{' ? line.rfind('}') + 1 : metric.size()));
    if (double value = 0; rest >> value && value >= 0)
      largest = std::max(largest.value_or(0), static_cast<size_t>(std::min(value, 1e15)));
  }
  return largest;
}

// A reply of another shape is no reading.
Gauge json_gauge(const std::string& route, size_t (*count)(const nlohmann::json&)) {
  return {route, route, [count](const std::string& reply) -> std::optional<size_t> {
            try {
              return count(parse_json(reply, ""));
            } catch (const std::exception&) {
              return std::nullopt;
            }
          }};
}

}  // namespace

Gauge prometheus_gauge(const std::string& metric) {
  return {metric, "/metrics", [metric](const std::string& page) { return largest_sample(page, metric); }};
}

Gauge slots_gauge() {
  return json_gauge("/slots", [](const nlohmann::json& slots) {
    size_t running = 0;
    for (const nlohmann::json& slot : slots) running += slot.at("is_processing").get<bool>() ? 1 : 0;
    return running;
  });
}

Gauge loads_gauge() {
  return json_gauge("/v1/loads", [](const nlohmann::json& reply) {
    size_t running = 0;
    for (const nlohmann::json& rank : reply.at("loads"))
      running = std::max(running, rank.at("num_running_reqs").get<size_t>());
    return running;
  });
}

Gauge legacy_loads_gauge() {
  return json_gauge("/get_load", [](const nlohmann::json& ranks) {
    size_t running = 0;
    for (const nlohmann::json& rank : ranks)
      running =
          std::max(running, rank.at("num_reqs").get<size_t>() - rank.at("num_waiting_reqs").get<size_t>());
    return running;
  });
}

}  // namespace cobatch
