// Which tensors a config calls for, and how they join into the matrices of the forward pass.
#include "engine/model/model.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/base/function_ref.h"

namespace cobatch {
namespace {

// A tensor of a layer, by its name without ".weight", and its number of outputs.
struct Part {
  std::string name;
  size_t outputs;
};

class Assembler {
 public:
  // Is given the shape of each matrix, whether it stays on the host, and a function that opens its tensors.
  using Pack = FunctionRef<std::unique_ptr<Matrix>(MatrixShape, bool, FunctionRef<MatrixSource()>)>;

  // Without `ops`, vectors are read and dropped.
  Assembler(const ModelConfig& config, const WeightSource& weights, Pack pack, Ops* ops = nullptr,
            size_t cpu_moe_layers = 0)
      : config_(config), weights_(weights), pack_(pack), ops_(ops), cpu_moe_layers_(cpu_moe_layers) {}

  Model assemble() {
    Model model;
    model.config = config_;
    model.embedding = join({{"model.embed_tokens", config_.vocab}}, config_.hidden, Role::kEmbedding);
    for (size_t index = 0; index < config_.layers.size(); ++index) {
      const std::string prefix = fmt::format("model.layers.{}.", index);
      Layer& layer = model.layers.emplace_back();
      layer.experts_on_host = index < cpu_moe_layers_;
      add_attention(prefix, layer);
      add_feed_forward(prefix, config_.layers[index], layer);
    }
    model.final_norm =
        vector("model.norm.weight", config_.hidden, config_.tied_head ? Role::kTiedNorm : Role::kNorm);
    if (!config_.tied_head) model.untied_head = join({{"lm_head", config_.vocab}}, config_.hidden);
    return model;
  }

  const std::set<std::string>& used() const { return used_; }
  double vector_values() const { return vector_values_; }

 private:
  void add_attention(const std::string& prefix, Layer& layer) {
    const std::string block = prefix + "self_attn.";
    layer.attention_norm = vector(prefix + "input_layernorm.weight", config_.hidden);
    layer.qkv = linear({{block + "q_proj", config_.query_width()},
                        {block + "k_proj", config_.kv_width()},
                        {block + "v_proj", config_.kv_width()}},
                       config_.hidden, config_.qkv_bias);
    layer.attention_out =
        linear({{block + "o_proj", config_.hidden}}, config_.query_width(), config_.output_bias);
    if (config_.family->qk_norm == QkNorm::kNone) return;
    const bool whole = config_.family->qk_norm == QkNorm::kWhole;
    layer.query_norm = vector(block + "q_norm.weight", whole ? config_.query_width() : config_.head_dim);
    layer.key_norm = vector(block + "k_norm.weight", whole ? config_.kv_width() : config_.head_dim);
  }

  void add_feed_forward(const std::string& prefix, const LayerConfig& shape, Layer& layer) {
    const size_t hidden = config_.hidden;
    layer.ffn_norm = vector(prefix + "post_attention_layernorm.weight", hidden);
    const ExpertNames& names = config_.family->names;
    if (shape.has_experts) {
      const std::string experts = prefix + std::string(names.experts);
      layer.router.weights =
          join({{prefix + std::string(names.router), config_.experts}}, hidden, Role::kRouter);
      if (config_.router_bias) {
        layer.router_bias = read_vector(fmt::format("{}{}.e_score_correction_bias", prefix, names.router),
                                        config_.experts, Role::kRouterBias);
        layer.resident_router_bias = keep(layer.router_bias);
      }
      layer.expert_up = stack(experts, {names.gate, names.up},
                              {2 * config_.expert_width, hidden, config_.experts}, layer.experts_on_host);
      layer.expert_down = stack(experts, {names.down}, {hidden, config_.expert_width, config_.experts},
                                layer.experts_on_host);
    }
    if (shape.mlp_width == 0) return;
    const std::string block = fmt::format("{}{}.", prefix, shape.has_experts ? names.shared : "mlp");
    layer.mlp_up =
        linear({{block + "gate_proj", shape.mlp_width}, {block + "up_proj", shape.mlp_width}}, hidden);
    layer.mlp_down = linear({{block + "down_proj", hidden}}, shape.mlp_width);
    if (shape.has_experts && !names.shared_gate.empty()) {
      layer.shared_gate = linear({{prefix + std::string(names.shared_gate), 1}}, hidden);
    }
  }

  Resident keep(std::span<const float> values) {
    return ops_ != nullptr ? Resident(values, *ops_) : Resident();
  }

  Resident vector(const std::string& name, size_t size, Role role = Role::kNorm) {
    return keep(read_vector(name, size, role));
  }

  std::vector<float> read_vector(const std::string& name, size_t size, Role role) {
    used_.insert(name);
    vector_values_ += static_cast<double>(size);
    return weights_.vector({name, {size}, role});
  }

  RowReader open(const TensorSpec& spec) {
    used_.insert(spec.name);
    return weights_.matrix(spec);
  }

  // The parts' rows, one part after another.
  RowReader open_joined(const std::vector<Part>& parts, size_t inputs, Role role) {
    std::vector<std::pair<RowReader, size_t>> readers;
    readers.reserve(parts.size());
    for (const Part& part : parts) {
      readers.emplace_back(open({part.name + ".weight", {part.outputs, inputs}, role}), part.outputs);
    }
    return [readers = std::move(readers), inputs](size_t first_row, std::span<Bf16> rows) {
      for (const auto& [read, outputs] : readers) {
        const size_t values = std::min(rows.size(), (outputs - std::min(outputs, first_row)) * inputs);
        if (values > 0) read(first_row, rows.first(values));
        rows = rows.subspan(values);
        first_row -= std::min(outputs, first_row);
      }
    };
  }

  std::unique_ptr<Matrix> join(const std::vector<Part>& parts, size_t inputs, Role role = Role::kMatrix) {
    MatrixShape shape{0, inputs};
    for (const Part& part : parts) shape.outputs += part.outputs;
    return pack_(shape, false, [&] {
      return MatrixSource{shape, [read = open_joined(parts, inputs, role)](
                                     size_t, size_t row, std::span<Bf16> rows) { read(row, rows); }};
    });
  }

  Linear linear(const std::vector<Part>& parts, size_t inputs, bool biased = false) {
    Linear result{join(parts, inputs), {}};
    if (!biased) return result;
    std::vector<float> bias;
    for (const Part& part : parts)
      std::ranges::copy(read_vector(part.name + ".bias", part.outputs, Role::kBias),
                        std::back_inserter(bias));
    result.bias = keep(bias);
    return result;
  }

  std::unique_ptr<Matrix> stack(const std::string& block, const std::vector<std::string_view>& names,
                                MatrixShape shape, bool on_host) {
    return pack_(shape, on_host, [&]() -> MatrixSource {
      if (config_.family->names.stacked) {
        const RowReader read = open(
            {fmt::format("{}.{}.weight", block, names.back()), {shape.stack, shape.outputs, shape.inputs}});
        return {shape, [=](size_t expert, size_t row, std::span<Bf16> rows) {
                  read(expert * shape.outputs + row, rows);
                }};
      }
      std::vector<RowReader> readers;
      for (size_t expert = 0; expert < shape.stack; ++expert) {
        std::vector<Part> parts;
        parts.reserve(names.size());
        for (const std::string_view name : names) {
          parts.push_back({fmt::format("{}.{}.{}", block, expert, name), shape.outputs / names.size()});
        }
        readers.push_back(open_joined(parts, shape.inputs, Role::kMatrix));
      }
      return {shape, [readers = std::move(readers)](size_t expert, size_t row, std::span<Bf16> rows) {
                readers[expert](row, rows);
              }};
    });
  }

  const ModelConfig& config_;
  const WeightSource& weights_;
  Pack pack_;
  Ops* ops_;
  size_t cpu_moe_layers_;
  std::set<std::string> used_;
  double vector_values_ = 0;
};

// Stands in for the weights where only their shapes matter.
class NoWeights final : public WeightSource {
 public:
  RowReader matrix(const TensorSpec&) const override { return {}; }
  std::vector<float> vector(const TensorSpec&) const override { return {}; }
};

struct ParameterCount {
  double total = 0;
  double on_host = 0;
};

ParameterCount count_placed(const ModelConfig& config, size_t cpu_moe_layers) {
  ParameterCount count;
  const auto only_count = [&](MatrixShape shape, bool on_host, FunctionRef<MatrixSource()>) {
    count.total += static_cast<double>(shape.size());
    if (on_host) count.on_host += static_cast<double>(shape.size());
    return std::unique_ptr<Matrix>();
  };
  const NoWeights none;
  Assembler assembler(config, none, only_count, nullptr, cpu_moe_layers);
  assembler.assemble();
  count.total += assembler.vector_values();
  return count;
}

}  // namespace

Resident::Resident(std::span<const float> values, Ops& ops) : storage_(ops.allocate(values.size_bytes())) {
  if (DeviceLink* link = ops.link()) {
    link->upload(std::as_bytes(values), storage_.as<void>());
    link->recycle();  // which waits: other threads' queues will read it
  } else {
    std::ranges::copy(values, storage_.as<float>());
  }
}

void check_tensors(const ModelConfig& config, const WeightSource& weights) {
  const auto only_open = [](MatrixShape, bool, FunctionRef<MatrixSource()> open) {
    open();
    return std::unique_ptr<Matrix>();
  };
  Assembler assembler(config, weights, only_open);
  assembler.assemble();
  weights.refuse_unused(assembler.used());
}

double count_parameters(const ModelConfig& config) { return count_placed(config, 0).total; }

Model load_model(const ModelConfig& config, const WeightSource& weights, Ops& ops, size_t cpu_moe_layers) {
  DeviceLink* link = ops.link();
  if (link == nullptr) cpu_moe_layers = 0;
  const auto [total, on_host] = count_placed(config, cpu_moe_layers);
  check_fits_in_memory("the model's weights", (link != nullptr ? on_host : total) * sizeof(Bf16));
  if (link != nullptr) link->check_fits("the model's weights", (total - on_host) * sizeof(Bf16));
  const auto pack = [&](MatrixShape, bool stays, FunctionRef<MatrixSource()> open) {
    return (stays ? link->host() : ops).pack(open());
  };
  return Assembler(config, weights, pack, &ops, cpu_moe_layers).assemble();
}

}  // namespace cobatch
