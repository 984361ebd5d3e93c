#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace cobatch {

// Rewrites text before it is cut into words.
class Normalizer {
 public:
  explicit Normalizer(const nlohmann::json& settings);

  std::string apply(std::string_view text) const;
  bool empty() const { return steps_.empty(); }

 private:
  std::vector<std::function<std::string(const std::string&)>> steps_;
};

}  // namespace cobatch
