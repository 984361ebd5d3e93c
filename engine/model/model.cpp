#include "engine/model/model.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/model/assemble.h"
#include "engine/model/footprint.h"

namespace cobatch {
namespace {

class Opener final : public Keeper {
 public:
  std::unique_ptr<Matrix> matrix(const MatrixRequest& request) override {
    request.open();
    return nullptr;
  }
};

class Loader final : public Keeper {
 public:
  Loader(Ops& ops, size_t cpu_moe_layers, bool with_experts)
      : ops_(ops), cpu_moe_layers_(cpu_moe_layers), with_experts_(with_experts) {}

  std::unique_ptr<Matrix> matrix(const MatrixRequest& request) override {
    if (request.use == MatrixRequest::Use::kExperts && !with_experts_) return nullptr;
    return (request.use == MatrixRequest::Use::kExperts ? expert_ops(request.layer) : ops_)
        .pack(request.open());
  }
  Resident vector(std::span<const float> values, std::optional<size_t> expert_layer) override {
    return {values, expert_layer ? expert_ops(*expert_layer) : ops_};
  }

 private:
  Ops& expert_ops(size_t layer) { return layer < cpu_moe_layers_ ? ops_.link()->host() : ops_; }

  Ops& ops_;
  size_t cpu_moe_layers_;
  bool with_experts_;
};

void check_fits(const Footprint& footprint, DeviceLink* link, size_t cpu_moe_layers, bool with_experts) {
  const double on_host =
      link != nullptr ? footprint.all_experts(cpu_moe_layers).bytes : footprint.total.bytes;
  try {
    check_fits_in_memory("the model's weights", on_host - (with_experts ? 0 : footprint.all_experts().bytes));
    if (link != nullptr) link->check_fits("the model's weights", footprint.total.bytes - on_host);
  } catch (const RunError& error) {
    throw RunError("{}. It has {}. Its first few layers may fit: see 'layers'", error.what(),
                   footprint.summary());
  }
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
  Opener opener;
  Tensors tensors(config, weights, opener);
  assemble(config, tensors);
  weights.refuse_unused(tensors.used());
}

Model load_model(const ModelConfig& config, const WeightSource& weights, Ops& ops, size_t cpu_moe_layers,
                 bool with_experts) {
  if (ops.link() == nullptr) cpu_moe_layers = 0;
  check_fits(measure(config, &weights), ops.link(), cpu_moe_layers, with_experts);
  Loader loader(ops, cpu_moe_layers, with_experts);
  Tensors tensors(config, weights, loader);
  Model model = assemble(config, tensors);
  for (size_t layer = 0; layer < model.layers.size(); ++layer)
    model.layers[layer].experts_on_host = layer < cpu_moe_layers;
  return model;
}

FeedForward load_expert(const ModelConfig& config, const WeightSource& weights, Ops& ops, size_t layer,
                        uint32_t expert) {
  Loader loader(ops, 0, true);
  return Tensors(config, weights, loader).experts(layer_prefix(config, layer), layer, {&expert, 1});
}

}  // namespace cobatch
