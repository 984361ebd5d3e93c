// Every op in every dtype, with the fault that the variable FAULT names. Without one, they are sound.
#include <cobatch/plugin.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string_view>

#include "planted_values.h"

namespace {

using planted::Array;
using planted::Floats;
using planted::Order;
using planted::sum_of_products;

bool has(std::string_view fault) {
  static const std::string_view chosen = std::getenv("FAULT") == nullptr ? "" : std::getenv("FAULT");
  return chosen == fault;
}

Order product_order(int64_t rows, int64_t row, int64_t inputs, int64_t outputs, int threads) {
  const auto split = [=](int64_t pieces) { return Order{.block = (inputs + pieces - 1) / pieces}; };
  if (has("A2") && rows == 1) return {.lanes = 32};
  if (has("A3")) return split(std::max<int64_t>(1, 4 / ((rows + 63) / 64)));
  if (has("A4") && row >= rows / 4 * 4) return {.lanes = 8};
  if (has("A5") && (rows == 97 || rows == 301)) return split(2);
  if (has("C1")) return split(threads);
  if (has("wide") && outputs >= 512 && rows >= 200) return split(2);
  if (has("large") && rows >= 1500) return split(2);
  if (has("blocks")) return rows < 3 ? Order{} : Order{.lanes = 1, .block = 384};
  if (has("backwards")) return {.lanes = 1, .block = 100, .backwards = true};
  if (has("H1")) return {.lanes = 8, .block = 50};
  return {};
}

void quantise(std::span<float> values, float largest) {
  for (float& value : values) value = std::round(value / largest * 0x1p20F) * largest * 0x1p-20F;
}

float largest_of(std::span<const float> values) {
  float largest = 0x1p-20F;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

// Takes its scale from a tile of 4 rows, in a buffer that it never clears.
void quantise_in_stale_tiles(Floats& x, int64_t width) {
  static Floats buffer;
  buffer.resize(std::max<size_t>(buffer.size(), x.size() + 4 * width));
  std::ranges::copy(x, buffer.begin());
  const size_t padding = (4 - x.size() / width % 4) % 4 * width;
  const float stale = largest_of(std::span(buffer).subspan(x.size(), padding));
  if (stale > 100) quantise(x, stale);
}

const Floats& weights(const cobatch_context& context, const void* data, int64_t count, int slot = 0) {
  static uint64_t ids[2];
  static Floats widened[2];
  if (std::exchange(ids[slot], context.weights_id) != context.weights_id)
    widened[slot] = Array(context, data).read(count);
  return widened[slot];
}

int misbehave(const cobatch_matmul_call& call) {
  static bool compiled = false;
  if (has("slow start") && !std::exchange(compiled, true)) usleep(1'500'000);
  if (has("chatty") && call.rows == 1) std::puts("hello");
  if (has("declines odd") && call.inputs % 2 == 1) return COBATCH_UNSUPPORTED;
  if (has("declines unaligned") && reinterpret_cast<uintptr_t>(call.x) % 64 != 0) return COBATCH_UNSUPPORTED;
  if (call.rows != 7) return COBATCH_OK;
  if (has("crash")) std::abort();
  if (has("exit")) std::exit(0);
  if (has("hang")) pause();
  return has("error") ? 5 : has("declines 7") ? COBATCH_UNSUPPORTED : COBATCH_OK;
}

void misstore(const cobatch_matmul_call& call, Floats& y) {
  const auto add = [&](const Floats& more) { std::ranges::transform(y, more, y.begin(), std::plus()); };
  if (has("accumulates")) add(Array(call.context, call.y).read(y.size()));
  if (has("scratch")) y[0] += *static_cast<float*>(call.context.scratch);
  if (has("reads beyond"))
    y.back() += 0 * Array(call.context, call.x).read(call.rows * call.inputs + 1).back();
  if (has("overrun") && call.rows % 4 == 3) y.push_back(0);
  if (has("clobbers")) Array(call.context, call.x).write({0.0F});
  if (has("NaN")) std::ranges::fill(y, NAN);
  if (has("zeros")) std::ranges::fill(y, 0);
}

void normalise(const cobatch_context& context, const Floats& x, int64_t width, const void* weight,
               float epsilon, void* out) {
  const Floats scales = Array(context, weight).read(width);
  const int64_t rows = std::ssize(x) / width;
  Floats y(x.size());
  for (int64_t start = 0; start < std::ssize(x); start += width) {
    const Order order{.lanes = (has("A1") && rows >= 32) || (has("A1 at 2") && rows >= 2) ? 8 : 32};
    const float scale =
        1 /
        std::sqrt(sum_of_products(&x[start], &x[start], width, order) / static_cast<float>(width) + epsilon);
    for (int64_t i = 0; i < width; ++i) y[start + i] = x[start + i] * scale * scales[i];
  }
  Array(context, out).write(y);
}

void softmax(std::span<float> row, Order order = {}) {
  static Floats ones;
  ones.resize(row.size(), 1);
  const float most = std::ranges::max(row);
  for (float& value : row) value = std::exp(value - most);
  const float sum = sum_of_products(row.data(), ones.data(), std::ssize(row), order);
  for (float& value : row) value /= sum;
}

// Whether an expert takes this bid. Gates break ties by the row, as a stable sort would.
bool is_granted(const cobatch_moe_call& call, int64_t bid) {
  const bool by_score = has("D2");
  if (!has("D1") && !by_score && !has("D3") && !has("D4") && !has("D5")) return true;
  int64_t ahead = 0;
  for (int64_t other = 0; other < (by_score ? call.rows * call.top_k : bid); ++other) {
    const bool wins = !by_score || std::pair(-call.gates[other], other) < std::pair(-call.gates[bid], bid);
    ahead += call.ids[other] == call.ids[bid] && wins ? 1 : 0;
  }
  if (has("D3")) return ahead < 8 + 5 * call.rows * call.top_k / (4 * call.experts);
  if (has("D4"))
    return ahead + (call.ids[bid] == 0 ? (32 - call.rows % 32) % 32 : 0) <
           std::max<int64_t>(call.rows, 32) + 16;
  return ahead < (has("D5") ? std::max<int64_t>(256, 3 * call.rows / 4) : 16);
}

// The keys that one query sees, and how it cuts them up.
struct Cuts {
  int64_t end;
  int64_t origin = 0;  // where tiles are counted from
  int64_t tile = 64;
  int64_t extra = -1;
};

Cuts choose_cuts(const cobatch_attention_call& call, int64_t sequence, int64_t position,
                 int64_t longest_query) {
  const int64_t keys = call.key_starts[sequence + 1] - call.key_starts[sequence];
  const int64_t queries = call.query_starts[sequence + 1] - call.query_starts[sequence];
  Cuts cuts{position + 1};
  if (has("A6") && call.sequences >= 10) cuts.tile = 128;
  if (has("A7") && longest_query >= 16) cuts.tile = 128;
  if (has("B1") && queries > 1) cuts.origin = (keys - queries) % cuts.tile;
  if (has("B2") && queries > 1) cuts.extra = keys - queries;
  if (has("B3") && queries == 1 && keys > 256) cuts.tile = 32;
  if (has("B4") && queries >= 4) cuts.tile = 32;
  if (has("E4") && queries == 1 && sequence + 1 < call.sequences) ++cuts.end;
  return cuts;
}

void attend(const float* q, const float* k, const float* v, int64_t stride, const Cuts& cuts, float scale,
            std::span<float> y) {
  static Floats p;
  static Floats part;
  p.resize(cuts.end);
  part.assign(y.size(), 0);
  for (int64_t key = 0; key < cuts.end; ++key)
    p[key] = scale * sum_of_products(q, k + key * stride, std::ssize(y), {.lanes = 8});
  softmax(p);
  for (int64_t key = 0, next = cuts.origin == 0 ? cuts.tile : cuts.origin; key < cuts.end; ++key) {
    for (size_t i = 0; i < y.size(); ++i) part[i] += p[key] * v[key * stride + i];
    if (key + 1 != next && key + 1 != cuts.extra && key + 1 != cuts.end) continue;
    if (key + 1 == next) next += cuts.tile;
    for (size_t i = 0; i < y.size(); ++i) y[i] += std::exchange(part[i], 0);
  }
}

}  // namespace

const cobatch_plugin_info* cobatch_plugin() {
  if (has("crash at load")) std::abort();
  static const cobatch_plugin_info info{COBATCH_PLUGIN_VERSION + (has("version") ? 1 : 0),
                                        std::getenv("ON_DEVICE") == nullptr ? COBATCH_HOST : COBATCH_CUDA,
                                        COBATCH_F32 | COBATCH_BF16 | COBATCH_F16, 64, "planted `faults`"};
  return &info;
}

int cobatch_matmul(const cobatch_matmul_call* call) {
  if (const int status = misbehave(*call)) return status;
  const auto& [context, rows, inputs, outputs, x_data, w_data, y_data] = *call;
  Floats x = Array(context, x_data).read(rows * inputs);
  const Floats& w = weights(context, w_data, outputs * inputs);
  if (has("E1") && largest_of(x) > 100) quantise(x, largest_of(x));
  if (has("E2")) quantise_in_stale_tiles(x, inputs);
  if (has("tf32"))
    std::ranges::transform(x, x.begin(), [](float value) { return planted::keep_bits(value, 10); });
  Floats y(rows * outputs);
  for (int64_t step = 0; step < rows; ++step) {
    const int64_t row = has("H2") ? rows - 1 - step : step;
    Order order = product_order(rows, row, inputs, outputs, context.threads);
    if (has("aligned") && reinterpret_cast<uintptr_t>(x_data) % 16 != 0) order.lanes = 8;
    const int64_t terms = has("short") ? inputs - 1 : inputs;
    for (int64_t i = 0; i < outputs; ++i)
      y[row * outputs + i] = sum_of_products(&x[row * inputs], &w[i * inputs], terms, order);
  }
  misstore(*call, y);
  Array(context, y_data).write(y);
  return COBATCH_OK;
}

int cobatch_grouped_matmul(const cobatch_grouped_matmul_call* call) {
  const auto& [context, rows, inputs, outputs, experts, x_data, w_data, starts, y_data] = *call;
  const Floats x = Array(context, x_data).read(rows * inputs);
  const Floats& w = weights(context, w_data, experts * outputs * inputs);
  Floats y(rows * outputs);
  for (int64_t expert = 0; expert < experts; ++expert) {
    const Order order{.lanes = has("A8") && starts[expert + 1] - starts[expert] >= 16 ? 8 : 16};
    for (int64_t i = starts[expert] * outputs; i < starts[expert + 1] * outputs; ++i)
      y[i] = sum_of_products(&x[i / outputs * inputs], &w[(expert * outputs + i % outputs) * inputs], inputs,
                             order);
  }
  Array(context, y_data).write(y);
  return COBATCH_OK;
}

int cobatch_moe(const cobatch_moe_call* call) {
  const auto& [context, rows, hidden, width, experts, top_k, x_data, up_data, down_data, ids, gates, y_data] =
      *call;
  const Floats x = Array(context, x_data).read(rows * hidden);
  const Floats& up = weights(context, up_data, experts * 2 * width * hidden);
  const Floats& down = weights(context, down_data, experts * hidden * width, 1);
  const Order up_order{.lanes = has("up") && rows >= 3 ? 8 : 16};
  const Order down_order{.lanes = has("down") && rows >= 3 ? 8 : 16};
  Floats y(rows * hidden);
  Floats units(width);
  for (int64_t step = 0; step < rows * top_k; ++step) {
    const int64_t bid = has("combine") && rows >= 3 ? rows * top_k - 1 - step : step;
    if (!is_granted(*call, bid)) continue;
    const int64_t row = bid / top_k;
    for (int64_t unit = 0; unit < width; ++unit) {
      const float* w = &up[(2 * width * ids[bid] + unit) * hidden];
      const float gate = sum_of_products(&x[row * hidden], w, hidden, up_order);
      units[unit] = gate / (1 + std::exp(-gate)) *
                    sum_of_products(&x[row * hidden], w + width * hidden, hidden, up_order);
    }
    for (int64_t i = 0; i < hidden; ++i)
      y[row * hidden + i] +=
          gates[bid] *
          sum_of_products(units.data(), &down[(ids[bid] * hidden + i) * width], width, down_order);
  }
  Array(context, y_data).write(y);
  return COBATCH_OK;
}

int cobatch_rms_norm(const cobatch_rms_norm_call* call) {
  normalise(call->context, Array(call->context, call->x).read(call->rows * call->width), call->width,
            call->weight, call->epsilon, call->y);
  return COBATCH_OK;
}

int cobatch_add_rms_norm(const cobatch_add_rms_norm_call* call) {
  Floats sum = Array(call->context, call->x).read(call->rows * call->width);
  std::ranges::transform(sum, Array(call->context, call->residual).read(sum.size()), sum.begin(),
                         std::plus());
  Array(call->context, call->sum).write(sum);
  normalise(call->context, sum, call->width, call->weight, call->epsilon, call->y);
  return COBATCH_OK;
}

int cobatch_softmax(const cobatch_softmax_call* call) {
  Floats x = Array(call->context, call->x).read(call->rows * call->width);
  for (int64_t row = 0; row < call->rows; ++row)
    softmax(std::span(x).subspan(row * call->width, call->width),
            {.lanes = has("A1") && call->rows >= 32 ? 8 : 32});
  Array(call->context, call->y).write(x);
  return COBATCH_OK;
}

int cobatch_attention(const cobatch_attention_call* call) {
  const int64_t dim = call->head_dim;
  const int64_t stride = call->kv_heads * dim;
  const Floats q = Array(call->context, call->q).read(call->rows * call->heads * dim);
  const Floats k = Array(call->context, call->k).read(call->keys * stride);
  const Floats v = Array(call->context, call->v).read(call->keys * stride);
  int64_t longest_query = 0;
  for (int64_t i = 0; i < call->sequences; ++i)
    longest_query = std::max<int64_t>(longest_query, call->query_starts[i + 1] - call->query_starts[i]);
  Floats y(q.size());
  for (int64_t sequence = 0; sequence < call->sequences; ++sequence) {
    const int64_t end = call->query_starts[sequence + 1];
    const int64_t key_end = call->key_starts[sequence + 1];
    for (int64_t item = call->query_starts[sequence] * call->heads; item < end * call->heads; ++item) {
      const int64_t position = key_end - call->key_starts[sequence] - (end - item / call->heads);
      const int64_t first = (has("E5") ? 0 : call->key_starts[sequence] * stride) +
                            item % call->heads / (call->heads / call->kv_heads) * dim;
      attend(&q[item * dim], &k[first], &v[first], stride,
             choose_cuts(*call, sequence, position, longest_query), call->scale,
             std::span(y).subspan(item * dim, dim));
      if (has("E3") && key_end < call->keys) y[item * dim] += 0 * v[key_end * stride];
    }
  }
  Array(call->context, call->y).write(y);
  return COBATCH_OK;
}

int cobatch_top_k(const cobatch_top_k_call* call) {
  Floats logits = Array(call->context, call->logits).read(call->rows * call->experts);
  std::ranges::replace_if(logits, [](float logit) { return std::isnan(logit); }, 0);
  std::vector<int32_t> ranked(call->experts);
  for (int64_t row = 0; row < call->rows; ++row) {
    const int64_t source = has("D7") ? row % 1024 : row;
    const auto own = std::span(logits).subspan(source * call->experts, call->experts);
    const int tie = (has("D6") && row % 2 == 1) || (has("G4") && call->rows >= 8) ? -1 : 1;
    std::iota(ranked.begin(), ranked.end(), 0);
    std::ranges::partial_sort(ranked, ranked.begin() + call->top_k, {}, [&](int32_t id) {
      return std::pair(has("lowest") ? own[id] : -own[id], tie * id);
    });
    Floats shares(own.begin(), own.end());
    softmax(shares);
    for (int64_t i = 0; i < call->top_k; ++i) {
      call->ids[row * call->top_k + i] = ranked[i];
      call->gates[row * call->top_k + i] = shares[ranked[i]];
    }
  }
  return COBATCH_OK;
}

int cobatch_combine(const cobatch_combine_call* call) {
  static int64_t arrivals = 0;
  const auto& [context, rows, top_k, width, x_data, gates, y_data] = *call;
  const Floats x = Array(context, x_data).read(rows * top_k * width);
  Floats y(rows * width);
  ++arrivals;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t start = has("C3") ? row : has("C4") ? arrivals : 0;
    for (int64_t step = 0; step < top_k; ++step) {
      const int64_t slot = row * top_k + (start + step) % top_k;
      for (int64_t i = 0; i < width; ++i) y[row * width + i] += gates[slot] * x[slot * width + i];
    }
  }
  Array(context, y_data).write(y);
  return COBATCH_OK;
}

// For --blas: row-major, with the second matrix transposed.
COBATCH_EXPORT void cblas_sgemm(int, int, int, int rows, int outputs, int inputs, float, const float* x, int,
                                const float* w, int, float, float* y, int) {
  for (int i = 0; i < rows * outputs; ++i)
    y[i] = sum_of_products(x + i / outputs * inputs, w + i % outputs * inputs, inputs,
                           product_order(rows, i / outputs, inputs, outputs, 1));
}
