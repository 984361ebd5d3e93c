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
  Loader(Ops& ops, size_t cpu_moe_layers) : ops_(ops), cpu_moe_layers_(cpu_moe_layers) {}

  std::unique_ptr<Matrix> matrix(const MatrixRequest& request) override {
    return (request.use == MatrixRequest::Use::kExperts ? expert_ops(request.layer) : ops_).pack(request.open());
  }
  Resident vector(std::span<const float> values, std::optional<size_t> expert_layer) override {
    return {values, expert_layer ? expert_ops(*expert_layer) : ops_};
  }

 private:
  Ops& expert_ops(size_t layer) { return layer < cpu_moe_layers_ ? ops_.link()->host() : ops_; }

  Ops& ops_;
  size_t cpu_moe_layers_;
};

void check_fits(const Footprint& footprint, DeviceLink* link, size_t cpu_moe_layers) {
  const double on_host = link != nullptr ? footprint.all_experts(cpu_moe_layers).bytes : footprint.total.bytes;
  try {
    check_fits_in_memory("the model's weights", on_host);
    if (link != nullptr) link->check_fits("the model's weights", footprint.total.bytes - on_host);
  } catch (const RunError& error) {
    throw RunError("{}. It has {}. Its first few layers may fit: see 'layers'", error.what(), footprint.summary());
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

Model load_model(const ModelConfig& config, const WeightSource& weights, Ops& ops, size_t cpu_moe_layers) {
  if (ops.link() == nullptr) cpu_moe_layers = 0;
  check_fits(measure(config, &weights), ops.link(), cpu_moe_layers);
  Loader loader(ops, cpu_moe_layers);
  Tensors tensors(config, weights, loader);
  Model model = assemble(config, tensors);
  for (size_t layer = 0; layer < model.layers.size(); ++layer) model.layers[layer].experts_on_host = layer < cpu_moe_layers;
  return model;
}

}  // namespace cobatch
