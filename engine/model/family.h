#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace cobatch {

enum class QkNorm : uint8_t { kNone, kPerHead, kWhole };

// Tensor names under "model.layers.N.", without ".weight".
struct ExpertNames {
  std::string_view router = "mlp.gate";
  std::string_view experts = "mlp.experts";  // then ".M." and one of the next three
  std::string_view gate = "gate_proj";
  std::string_view up = "up_proj";
  std::string_view down = "down_proj";
  bool stacked = false;  // instead, `up` is [experts][gate, up][in] and `down` is [experts][out][in]
  std::string_view shared = "mlp.shared_experts";
  std::string_view shared_gate{};  // empty if the shared expert has weight 1
};

// What sets one Hugging Face architecture apart. The forward pass is the same for all.
struct Family {
  std::string_view model_type;
  std::string_view architecture;
  // A JSON object with each optional config key that this family reads, and transformers' default for it.
  std::string_view defaults;
  QkNorm qk_norm = QkNorm::kNone;
  std::string_view expert_width_key{};  // empty for a dense family
  bool always_normalises = false;       // the expert weights, whatever the config says
  ExpertNames names{};
};

std::span<const Family> families();

}  // namespace cobatch
