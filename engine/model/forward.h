#pragma once

#include <span>

#include "engine/model/expert_slots.h"
#include "engine/model/step.h"
#include "engine/model/tracer.h"
#include "engine/routing/router.h"

namespace cobatch {

// The one forward pass: every family, every backend, prefill and decode alike.
class Forward {
 public:
  Forward(const Model& model, Ops& ops, Router& router, Observer& observer, ExpertService* service = nullptr);

  // Returns the logits [step.sampled][vocab] in host memory, valid until the next call. `cache` has one entry
  // per layer.
  ConstRows run(const Step& step, std::span<const LayerCache> cache);

 private:
  // Latent attention has a matrix for each head, and uses the experts' kernels for them.
  struct HeadTables {
    Dispatch by_head;
    Dispatch copy;  // of every row to the same row

    void assign(size_t tokens, size_t heads);
  };

  // One kind of layer's rope, and its angles for the rows of the step.
  struct Turning {
    Rope rope;
    size_t dims;
    Buffer angles{};
  };

  Rows reserve(Buffer& buffer, size_t rows, size_t width) { return reserve_rows(ops_, buffer, rows, width); }
  ConstRows on_host(ConstRows rows);  // waits for a device
  Rows project(Op op, ConstRows x, const Linear& linear, Buffer& buffer);
  Rows normalise(Op op, ConstRows x, std::span<const float> weight, Buffer& buffer);
  void normalise_in_place(Op op, Rows x, std::span<const float> weight);  // unless `weight` is empty
  void add_branch(Op op, ConstRows branch, Rows x);

  void set_angles(const Step& step);
  ConstRows angles_of(size_t index, size_t rows);
  RoutingLog log_of(const LayerCache& cache) const;
  void run_layer(const Step& step, size_t index, const LayerCache& cache, Rows x);
  void run_some_through_layer(const Step& step, size_t index, const LayerCache& cache, Rows x);
  Rows attend(const Step& step, size_t index, const KvPages& cache, ConstRows normed);
  Rows attend_latent(const Step& step, size_t index, const KvPages& cache, ConstRows normed);
  Rows attend_cache(const Step& step, size_t index, const KvPages& cache, ConstRows queries, ConstRows keys,
                    ConstRows values);
  void multiply_heads(ConstRows x, const Matrix& weights, Rows y);
  Rows run_mlp(const Layer& layer, ConstRows normed);
  Rows run_experts(const Step& step, size_t index, const LayerCache& cache, ConstRows x, ConstRows normed);
  void route(const Layer& layer, const LayerCache& cache, RoutingInput input);
  ExpertService::Answer run_routed(const Step& step, size_t index, ConstRows inputs);
  Rows run_head(ConstRows x, std::span<const size_t> rows);
  void show_prompt_logits(const Step& step, ConstRows x);

  const Model& model_;
  const ModelConfig& config_;
  Ops& ops_;
  DeviceLink* link_;
  Router& router_;
  Observer& observer_;
  ExpertService* service_;  // null if the experts run here
  Tracer tracer_;
  std::vector<Turning> turnings_;  // global, then local if there is such a layer
  Routing routing_;
  Dispatch dispatch_;
  Dispatch mix_;  // of tokens into the experts' inputs, where those are not the tokens themselves
  HeadTables head_tables_;
  std::vector<std::span<const uint32_t>> page_tables_;

  // Tensors whose lives do not overlap share a buffer.
  Buffer residual_;
  Buffer normed_;
  Buffer expert_normed_;  // where the router and the experts have norms of their own
  Buffer wide_;           // qkv, gate and up, router logits, logits
  Buffer narrow_;         // attention's heads, activations, the shared gate
  Buffer slots_;          // the experts' outputs
  Buffer branch_;         // what a block adds to the residual stream
  Buffer mlp_out_;
  Buffer mixed_;  // the experts' inputs, or the tokens that enter a layer

  // Beside a device.
  std::vector<float> host_angles_;
  Buffer host_[4];  // in place of mixed_, wide_, narrow_ and slots_, for experts on the host
};

}  // namespace cobatch
