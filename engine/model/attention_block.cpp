// The attention block of a layer: plain, or latent in its absorbed form.
#include "engine/model/forward.h"

namespace cobatch {

Rows Forward::attend(const Step& step, size_t index, const KvPages& cache, ConstRows normed) {
  const Layer& layer = model_.layers[index];
  const AttentionConfig& kind = config_.attention(index);
  const Rows qkv = project(Op::kQkv, normed, layer.qkv, wide_);
  const Rows queries = qkv.columns(0, config_.heads * kind.head_dim);
  const Rows keys = qkv.columns(queries.width, kind.kv_width());
  const Rows turned = qkv.columns(0, queries.width + keys.width);
  Rows values = kind.values_from_keys ? keys : qkv.columns(turned.width, keys.width);
  if (!layer.value_norm.empty()) values = normalise(Op::kValueNorm, values, layer.value_norm, branch_);

  const auto norm_heads = [&] {
    ops_.rms_norm(queries, layer.query_norm, config_.norm_epsilon, queries);
    ops_.rms_norm(keys, layer.key_norm, config_.norm_epsilon, keys);
    tracer_.rows(Op::kQkNorm, turned);
  };
  if (kind.qk_norm == QkNorm::kPerHead || kind.qk_norm == QkNorm::kWhole) norm_heads();
  ops_.rope(kind.rope.turns_keys() ? turned : queries, angles_of(index, qkv.count));
  tracer_.rows(Op::kRope, turned);
  if (kind.qk_norm == QkNorm::kAfterRope) norm_heads();
  return attend_cache(step, index, cache, queries, keys, values);
}

Rows Forward::attend_cache(const Step& step, size_t index, const KvPages& cache, ConstRows queries,
                           ConstRows keys, ConstRows values) {
  ops_.store_kv(keys, values, step.segments, cache);
  tracer_.cache(cache);
  const Rows heads = reserve(narrow_, queries.count, config_.heads * cache.shape.value_dim());
  ops_.attention(queries, step.segments, cache,
                 {config_.attention_scale, config_.attention(index).sight, model_.layers[index].sinks},
                 heads);
  tracer_.rows(Op::kAttention, heads);
  return heads;
}

// Each head's query moves into the space of the latent, so that the cache holds nothing but the latent and
// the turned key. What a head then reads of the latents becomes its value afterwards.
Rows Forward::attend_latent(const Step& step, size_t index, const KvPages& cache, ConstRows normed) {
  const Layer& layer = model_.layers[index];
  const LatentConfig latent = config_.latent.value();
  const size_t turned = config_.global.head_dim;
  const size_t tokens = normed.count;
  const ConstRows angles = angles_of(index, tokens);
  const auto by_head = [&](Rows rows) {
    return Rows{rows.data, tokens * config_.heads, rows.width / config_.heads};
  };

  const Rows latents = project(Op::kQkv, normed, layer.qkv, branch_);
  const Rows query_latent = latents.columns(0, latent.query_rank);
  const Rows keys = latents.columns(latent.query_rank, latent.rank + turned);
  if (latent.query_rank > 0)
    ops_.rms_norm(query_latent, layer.query_norm, LatentConfig::kNormEpsilon, query_latent);
  ops_.rms_norm(keys.columns(0, latent.rank), layer.key_norm, LatentConfig::kNormEpsilon,
                keys.columns(0, latent.rank));
  tracer_.rows(Op::kQkNorm, latents);
  ops_.rope(keys.columns(latent.rank, turned), angles);
  tracer_.rows(Op::kRope, keys);

  const Rows plain =
      project(Op::kQueryUp, latent.query_rank > 0 ? query_latent : normed, layer.query_up, narrow_);
  const Rows turned_part = by_head(plain).columns(latent.still_dim, turned);
  ops_.rope(turned_part, angles);
  tracer_.rows(Op::kQueryRope, plain);

  const Rows queries = reserve(wide_, tokens, config_.heads * keys.width);
  head_tables_.assign(tokens, config_.heads);
  multiply_heads(by_head(plain).columns(0, latent.still_dim), *layer.absorb,
                 by_head(queries).columns(0, latent.rank));
  ops_.combine(turned_part, head_tables_.copy, {}, {}, by_head(queries).columns(latent.rank, turned));
  tracer_.rows(Op::kAbsorb, queries);

  const Rows read = attend_cache(step, index, cache, queries, keys, {});
  const Rows values = reserve(wide_, tokens, config_.heads * latent.value_dim);
  multiply_heads(by_head(read), *layer.value_up, by_head(values));
  tracer_.rows(Op::kValueUp, values);
  return values;
}

// x and y have a row for each head of each token.
void Forward::multiply_heads(ConstRows x, const Matrix& weights, Rows y) {
  const Rows slots = reserve(slots_, y.count, y.width);
  ops_.expert_matmul(x, ExpertInput::kTokens, head_tables_.by_head, weights, {}, slots);
  ops_.combine(slots, head_tables_.by_head, {}, {}, y);
}

void Forward::HeadTables::assign(size_t tokens, size_t heads) {
  const auto rows = static_cast<uint32_t>(tokens * heads);
  if (copy.token_start.size() == rows + 1) return;
  copy = by_head = {{}, std::vector<uint32_t>(rows), {0}, {}};
  for (size_t head = 0; head <= heads; ++head) by_head.expert_start.push_back(head * tokens);
  for (uint32_t row = 0; row < rows; ++row) {
    const auto head = static_cast<uint32_t>(row % heads);
    const auto slot = static_cast<uint32_t>(head * tokens + row / heads);
    by_head.source[slot] = row;
    by_head.uses.push_back({head, slot, 1.0F});
    copy.uses.push_back({0, row, 1.0F});
    copy.token_start.push_back(row + 1);
  }
  by_head.token_start = copy.token_start;
}

}  // namespace cobatch
