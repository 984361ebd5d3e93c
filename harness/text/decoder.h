#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace cobatch {

// Turns the spellings of tokens back into text. Every step leaves valid UTF-8.
class Decoder {
 public:
  using Pieces = std::vector<std::string>;
  using Step = std::function<void(Pieces&)>;

  explicit Decoder(const nlohmann::json& settings);

  std::string apply(Pieces pieces) const;

 private:
  std::vector<Step> steps_;
  std::string separator_;
};

}  // namespace cobatch
