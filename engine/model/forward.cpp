#include "engine/model/forward.h"

#include <numeric>

namespace cobatch {

Forward::Forward(const Model& model, Ops& ops, Router& router, Observer& observer, ExpertService* service)
    : model_(model),
      config_(model.config),
      ops_(ops),
      link_(ops.link()),
      router_(router),
      observer_(observer),
      service_(service),
      tracer_(observer, ops) {
  turnings_.push_back({{config_.global.rope, config_.global.head_dim}, config_.global.head_dim});
  if (std::ranges::any_of(config_.layers, &LayerConfig::local))
    turnings_.push_back({{config_.local.rope, config_.local.head_dim}, config_.local.head_dim});
}

ConstRows Forward::run(const Step& step, std::span<const LayerCache> cache) {
  tracer_.begin(step);
  set_angles(step);
  page_tables_.clear();
  for (const Segment& segment : step.segments) page_tables_.push_back(segment.pages);

  const Rows x = reserve(residual_, step.rows(), config_.hidden);
  ops_.embed(*model_.embedding, step.tokens, config_.embedding_scale, x);
  tracer_.rows(Op::kEmbed, x);
  for (size_t index = 0; index < model_.layers.size(); ++index) {
    tracer_.set_layer(index);
    if (is_skippable(config_, router_.rule(), index)) {
      run_some_through_layer(step, index, cache[index], x);
    } else {
      run_layer(step, index, cache[index], x);
    }
  }

  if (observer_.wants_prompt_logits()) show_prompt_logits(step, x);
  const Rows logits = run_head(x, step.sampled);
  tracer_.sampled_rows(Op::kFinalNorm, reserve(normed_, logits.count, config_.hidden));
  tracer_.sampled_rows(Op::kLogits, logits);
  return on_host(logits);
}

ConstRows Forward::on_host(ConstRows rows) {
  if (link_ == nullptr) return rows;
  const ConstRows copy = link_->fetch(rows);
  tracer_.flush();
  return copy;
}

Rows Forward::project(Op op, ConstRows x, const Linear& linear, Buffer& buffer) {
  const Rows y = reserve(buffer, x.count, linear.weights->shape().outputs);
  ops_.matmul(x, *linear.weights, linear.bias, y);
  tracer_.rows(op, y);
  return y;
}

Rows Forward::normalise(Op op, ConstRows x, std::span<const float> weight, Buffer& buffer) {
  const Rows y = reserve(buffer, x.count, x.width);
  ops_.rms_norm(x, weight, config_.norm_epsilon, y);
  tracer_.rows(op, y);
  return y;
}

void Forward::normalise_in_place(Op op, Rows x, std::span<const float> weight) {
  if (weight.empty()) return;
  ops_.rms_norm(x, weight, config_.norm_epsilon, x);
  tracer_.rows(op, x);
}

void Forward::add_branch(Op op, ConstRows branch, Rows x) {
  ops_.add(branch, config_.residual_scale, x);
  tracer_.rows(op, x);
}

void Forward::set_angles(const Step& step) {
  for (Turning& turning : turnings_) {
    const Rows angles = reserve(turning.angles, step.rows(), turning.dims);
    if (link_ != nullptr) host_angles_.resize(angles.count * angles.width);
    const Rows own{link_ != nullptr ? host_angles_.data() : angles.data, angles.count, angles.width};
    for (size_t row = 0; row < step.rows(); ++row) turning.rope.angles(step.places[row].position, own[row]);
    if (link_ != nullptr) link_->upload(std::as_bytes(std::span(host_angles_)), angles.data);
  }
}

ConstRows Forward::angles_of(size_t index, size_t rows) {
  Turning& turning = turnings_[config_.layers[index].local ? 1 : 0];
  return reserve(turning.angles, rows, turning.dims);
}

RoutingLog Forward::log_of(const LayerCache& cache) const {
  return {cache.routing_log, router_.log_width(), cache.kv.shape.page_size, page_tables_};
}

void Forward::run_layer(const Step& step, size_t index, const LayerCache& cache, Rows x) {
  const Layer& layer = model_.layers[index];
  Rows normed = normalise(Op::kAttentionNorm, x, layer.attention_norm, normed_);
  const Rows heads =
      config_.latent ? attend_latent(step, index, cache.kv, normed) : attend(step, index, cache.kv, normed);
  Rows branch = project(Op::kAttentionOut, heads, layer.attention_out, branch_);
  normalise_in_place(Op::kAttentionPostNorm, branch, layer.attention_post_norm);
  add_branch(Op::kAttentionAdd, branch, x);

  normed = normalise(Op::kFfnNorm, x, layer.ffn_norm, normed_);
  branch =
      config_.layers[index].has_experts ? run_experts(step, index, cache, x, normed) : run_mlp(layer, normed);
  normalise_in_place(Op::kFfnPostNorm, branch, layer.ffn_post_norm);
  add_branch(Op::kFfnAdd, branch, x);
  if (!config_.family->sandwich) return;
  ops_.scale(Scaling::kMultiply, x, layer.scale);
  tracer_.rows(Op::kLayerScale, x);
}

Rows Forward::run_mlp(const Layer& layer, ConstRows normed) {
  const Rows up = project(Op::kMlpUp, normed, layer.mlp.up, wide_);
  const Rows activated = reserve(narrow_, up.count, up.width / 2);
  ops_.activate(config_.activation, up, activated);
  tracer_.rows(Op::kMlpAct, activated);
  const Rows down = project(Op::kMlpDown, activated, layer.mlp.down, mlp_out_);
  normalise_in_place(Op::kMlpPostNorm, down, layer.mlp_post_norm);
  return down;
}

Rows Forward::run_head(ConstRows x, std::span<const size_t> rows) {
  const Rows normed = reserve(normed_, rows.size(), config_.hidden);
  for (size_t start = 0, end = 0; start < rows.size(); start = end) {  // one call per run of adjacent rows
    while (end < rows.size() && rows[end] - rows[start] == end - start) ++end;
    ops_.rms_norm(x.rows(rows[start], end - start), model_.final_norm, config_.norm_epsilon,
                  normed.rows(start, end - start));
  }
  const Rows logits = reserve(wide_, rows.size(), config_.vocab);
  if (rows.empty()) return logits;
  ops_.matmul(normed, model_.head(), {}, logits);
  if (config_.logit_divisor != 1.0F) ops_.scale(Scaling::kDivide, logits, config_.logit_divisor);
  if (config_.logit_cap > 0) ops_.scale(Scaling::kSoftCap, logits, config_.logit_cap);
  return logits;
}

// In calls of its own, so that asking for these cannot change the shape of the call that is sampled.
void Forward::show_prompt_logits(const Step& step, ConstRows x) {
  constexpr size_t kRowsAtOnce = 128;
  for (const Segment& segment : step.segments) {
    if (!observer_.watches(segment.request)) continue;
    for (size_t first = 0; first < segment.rows; first += kRowsAtOnce) {
      std::vector<size_t> rows(std::min(kRowsAtOnce, segment.rows - first));
      std::iota(rows.begin(), rows.end(), segment.first_row + first);
      const ConstRows logits = on_host(run_head(x, rows));
      for (size_t i = 0; i < rows.size(); ++i) observer_.on_prompt_logits(rows[i], logits[i]);
    }
  }
}

}  // namespace cobatch
