// Mixture of Depths: only some tokens enter a layer, attention included, and the rest pass it unchanged.
#include "engine/model/forward.h"
#include "engine/routing/designs.h"

namespace cobatch {
namespace {

// The step that the layer sees. Its cache holds only the tokens that entered, at their true rope positions.
Step narrow(const Step& step, const std::vector<bool>& entering, const RoutingLog& log) {
  Step inner;
  inner.index = step.index;
  for (const Segment& segment : step.segments) {
    const size_t first_row = inner.rows();
    for (size_t row = segment.first_row; row < segment.first_row + segment.rows; ++row) {
      if (!entering[row]) continue;
      inner.tokens.push_back(step.tokens[row]);
      inner.places.push_back(step.places[row]);
    }
    const size_t cached = count_entered(log, inner.segments.size(), segment.cached);
    inner.segments.push_back({segment.request, first_row, inner.rows() - first_row, cached, segment.pages});
  }
  return inner;
}

}  // namespace

// x += score * (layer(x) - x). No checkpoint here has a depth router, so expert 0's row of the router stands
// in.
void Forward::run_some_through_layer(const Step& step, size_t index, const LayerCache& cache, Rows x) {
  const Layer& layer = model_.layers[index];
  const Rows normed = reserve(normed_, x.count, x.width);
  const Rows logits = reserve(wide_, x.count, config_.experts);
  ops_.rms_norm(x, layer.ffn_norm, config_.norm_epsilon, normed);
  ops_.matmul(normed, *layer.router.weights, {}, logits);
  tracer_.rows(Op::kDepthScore, logits.columns(0, 1));
  const ConstRows scores = on_host(logits.columns(0, 1));
  const RoutingLog log = log_of(cache);
  const std::vector<bool> entering = choose_for_depth(router_.rule(), {scores, step.places}, log);
  const Step inner = narrow(step, entering, log);

  Dispatch gather{{}, {}, {0}, {}};
  Dispatch scatter = gather;
  const auto count = static_cast<uint32_t>(inner.rows());
  for (uint32_t row = 0; row < step.rows(); ++row) {
    if (entering[row]) {
      const auto own = static_cast<uint32_t>(gather.uses.size());
      gather.uses.push_back({0, row, 1.0F});
      gather.token_start.push_back(own + 1);
      scatter.uses.insert(scatter.uses.end(), {{0, own, scores[row][0]}, {0, count + own, -scores[row][0]}});
    }
    scatter.token_start.push_back(scatter.uses.size());
  }
  const Rows after_and_before = reserve(mixed_, 2 * inner.rows(), x.width);
  for (const size_t first : {0U, count}) ops_.combine(x, gather, {}, {}, after_and_before.rows(first, count));

  tracer_.narrow(inner, entering);
  set_angles(inner);
  run_layer(inner, index, cache, after_and_before.rows(0, count));
  set_angles(step);
  tracer_.widen();

  const Rows change = reserve(branch_, x.count, x.width);
  ops_.combine(after_and_before, scatter, {}, {}, change);
  ops_.add(change, 1.0F, x);
  tracer_.rows(Op::kDepthAdd, x);
}

}  // namespace cobatch
