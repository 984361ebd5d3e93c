#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace cobatch {

enum class QkNorm : uint8_t { kNone, kPerHead, kWhole, kAfterRope };  // the last has no weights

// How a checkpoint stores a layer's experts. All but the first have one tensor for the gates and ups of all.
enum class ExpertLayout : uint8_t {
  kSeparate,
  kStacked,      // [experts][gate, up][in]
  kTransposed,   // [experts][in][gate, up]
  kAlternating,  // as that, but gate and up take turns
};

// Tensor names within a layer, without ".weight".
struct ExpertNames {
  std::string_view router = "mlp.gate";
  std::string_view experts =
      "mlp.experts";  // then the expert's number, if separate, and one of the next three
  std::string_view gate = "gate_proj";
  std::string_view up = "up_proj";
  std::string_view down = "down_proj";
  ExpertLayout layout = ExpertLayout::kSeparate;  // unless separate, `up` and `down` are whole names
  std::string_view shared = "mlp.shared_experts";
  std::string_view shared_gate{};  // empty if the shared expert has weight 1
  std::string_view dense = "mlp";
};

// The multimodal model that holds a family's text model, under "text_config".
struct Wrapper {
  std::string_view model_type{};
  std::string_view architecture{};
  std::string_view body = "model.";  // what the names of the text model's tensors start with
  std::string_view head = "lm_head";
  std::string_view others[4]{};  // the same, of the tensors that text never meets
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
  Wrapper wrapper{};
  size_t global_period = 1;          // unless the config lists them, one layer in so many sees all keys
  bool sinks = false;                // of attention
  bool biased_experts = false;       // and router
  bool weighs_expert_input = false;  // by a sigmoid gate, instead of the output
  // A norm after each block, on the values, and before the router and the experts. The dense block runs
  // beside the experts, and the layer's output is scaled.
  bool sandwich = false;
};

std::span<const Family> families();

}  // namespace cobatch
