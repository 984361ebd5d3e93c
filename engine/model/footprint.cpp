#include "engine/model/footprint.h"

#include <fmt/core.h>

#include "engine/model/assemble.h"

namespace cobatch {
namespace {

class OnlyFormats final : public WeightSource {
 public:
  explicit OnlyFormats(const WeightSource* weights) : weights_(weights) {}

  WeightFormat format(const TensorSpec& spec) const override {
    return weights_ != nullptr ? weights_->format(spec) : spec.format;
  }
  RowReader matrix(const TensorSpec&) const override { return {}; }
  std::vector<float> vector(const TensorSpec&) const override { return {}; }

 private:
  const WeightSource* weights_;
};

class Counter final : public Keeper {
 public:
  explicit Counter(Footprint& footprint) : footprint_(footprint) {}

  std::unique_ptr<Matrix> matrix(const MatrixRequest& request) override {
    const auto [outputs, inputs, stack] = request.shape;
    const Amount amount = Amount{static_cast<double>(inputs),
                                 static_cast<double>(request.format.row_words(inputs) * sizeof(Bf16))} *
                          static_cast<double>(stack * outputs);
    footprint_.total = footprint_.total + amount;
    if (request.use == MatrixRequest::Use::kEmbedding) footprint_.embedding = amount;
    if (request.use == MatrixRequest::Use::kExperts) add_to_experts(request.layer, amount);
    return nullptr;
  }

  Resident vector(std::span<const float> values, std::optional<size_t> expert_layer) override {
    if (expert_layer)
      add_to_experts(*expert_layer, Amount{1, sizeof(float)} * static_cast<double>(values.size()));
    return {};
  }

 private:
  void add_to_experts(size_t layer, Amount amount) {
    footprint_.experts[layer] = footprint_.experts[layer] + amount;
  }

  Footprint& footprint_;
};

}  // namespace

Amount Footprint::all_experts(size_t layers) const {
  return std::accumulate(
      experts.begin(), experts.begin() + static_cast<ptrdiff_t>(std::min(layers, experts.size())), Amount{});
}

std::string Footprint::summary() const {
  return fmt::format("{} parameters, {} active; {} read and {} of cache for each token",
                     count_text(total.parameters), count_text(active.parameters), bytes_text(read_bytes),
                     bytes_text(static_cast<double>(cache_bytes)));
}

Footprint measure(const ModelConfig& config, const WeightSource* weights) {
  Footprint footprint;
  footprint.experts.resize(config.layers.size());
  const OnlyFormats formats(weights);
  Counter counter(footprint);
  Tensors tensors(config, formats, counter);
  assemble(config, tensors);
  footprint.total = footprint.total + Amount{1, sizeof(float)} * tensors.vector_values();

  const bool skips = config.has_experts() && !config.upcycled;
  const double skipped =
      skips ? static_cast<double>(config.experts - config.gate.top_k) / static_cast<double>(config.experts)
            : 0;
  footprint.active = footprint.total + footprint.all_experts() * -skipped;
  footprint.active.parameters = std::round(footprint.active.parameters);
  footprint.read_bytes =
      std::round(footprint.active.bytes - (config.tied_head ? 0 : footprint.embedding.bytes));
  footprint.cache_bytes = cache_bytes_per_token(config);
  return footprint;
}

size_t cache_bytes_per_token(const ModelConfig& config) {
  size_t values = 0;
  for (size_t layer = 0; layer < config.layers.size(); ++layer)
    values += config.cache_shape(layer).entry_values();
  return values * sizeof(Bf16);
}

std::string count_text(double count) {
  if (count < 1e6) return fmt::format("{:.0f}", count);
  return count < 1e9 ? fmt::format("{:.2f}M", count / 1e6) : fmt::format("{:.2f}B", count / 1e9);
}

std::string bytes_text(double bytes) {
  if (bytes < 1e3) return fmt::format("{:.0f} B", bytes);
  if (bytes < 1e6) return fmt::format("{:.1f} kB", bytes / 1e3);
  return bytes < 1e9 ? fmt::format("{:.1f} MB", bytes / 1e6) : fmt::format("{:.1f} GB", bytes / 1e9);
}

}  // namespace cobatch
