#include "harness/checks/kernel/job.h"

#include <algorithm>
#include <charconv>

namespace cobatch::kernel {
namespace {

constexpr size_t kMaxDimension = size_t{1} << 20;
constexpr double kMaxVolume = 0x1p36;

struct Form {
  std::string_view dimensions;
  std::vector<Shape> defaults;
};

Form form_of(Op op) {
  switch (op) {
    case Op::kMatmul:
      return {"INPUTS x OUTPUTS", {{64, 96}, {777, 33}, {4100, 8}, {2048, 768}}};
    case Op::kGroupedMatmul:
      return {"INPUTS x OUTPUTS x EXPERTS", {{64, 48, 4}, {777, 17, 3}, {4100, 4, 4}, {2048, 768, 4}}};
    case Op::kMoe:
      return {"HIDDEN x WIDTH x EXPERTS x TOP_K", {{64, 32, 8, 4}, {131, 27, 7, 3}, {1024, 128, 8, 4}}};
    case Op::kAttention:
      return {"HEADS x KV_HEADS x HEAD_DIM x KEYS", {{2, 1, 32, 1100}, {3, 1, 40, 531}, {8, 2, 128, 300}}};
    case Op::kTopK:
      return {"EXPERTS x TOP_K", {{8, 2}, {61, 5}, {256, 8}}};
    case Op::kCombine:
      return {"WIDTH x TOP_K", {{64, 4}, {259, 3}, {2048, 8}}};
    default:
      return {"WIDTH", {{64}, {777}, {4096}}};
  }
}

}  // namespace

std::unique_ptr<Problem> make_problem(const Job& job) {
  switch (job.op) {
    case Op::kMatmul:
    case Op::kGroupedMatmul:
    case Op::kCombine:
      return make_product(job.op, job.dtype, job.shape);
    case Op::kMoe:
      return make_moe(job.dtype, job.shape);
    case Op::kAttention:
      return make_attention(job.dtype, job.shape);
    case Op::kRowwise:
      return make_rowwise(job.dtype, job.settings.arrays);
    default:
      return make_reduction(job.op, job.dtype, job.shape);
  }
}

std::vector<Shape> default_shapes(Op op) { return form_of(op).defaults; }

std::vector<Shape> model_shapes(Op op, const ModelConfig& config) {
  constexpr size_t kLongSequence = 1100;
  const size_t hidden = config.hidden;
  const size_t width = config.expert_width;
  const size_t experts = config.has_experts() ? config.experts : 0;
  const size_t top_k = config.has_experts() ? config.gate.top_k : 0;
  std::vector<Shape> shapes;
  const auto add = [&](Op its_op, const Shape& shape) {
    if (its_op == op && std::ranges::count(shape, 0) == 0 && std::ranges::count(shapes, shape) == 0)
      shapes.push_back(shape);
  };
  for (size_t layer = 0; layer < config.layers.size(); ++layer) {
    const KvShape cache = config.cache_shape(layer);
    const size_t head_dim = config.attention(layer).head_dim;
    if (const auto& latent = config.latent) {
      add(Op::kMatmul, {hidden, latent->query_rank + cache.head_dim});
      add(Op::kMatmul, {latent->query_rank > 0 ? latent->query_rank : hidden,
                        config.heads * (latent->still_dim + head_dim)});
      add(Op::kMatmul, {config.heads * latent->value_dim, hidden});
    } else {
      add(Op::kMatmul,
          {hidden,
           (config.heads + (config.attention(layer).values_from_keys ? 1 : 2) * cache.heads) * head_dim});
      add(Op::kMatmul, {config.heads * head_dim, hidden});
    }
    add(Op::kRmsNorm, {hidden});
    add(Op::kRmsNorm, {cache.value_dim()});
    add(Op::kAttention,
        {config.heads, cache.heads, cache.head_dim, std::min(kLongSequence, config.max_positions)});
  }
  for (const LayerConfig& layer : config.layers) {
    add(Op::kMatmul, {hidden, 2 * layer.mlp_width});
    add(Op::kMatmul, {layer.mlp_width, hidden});
  }
  add(Op::kMatmul, {hidden, experts});
  add(Op::kMatmul, {hidden, config.vocab});
  add(Op::kGroupedMatmul, {hidden, 2 * width, experts});
  add(Op::kGroupedMatmul, {width, hidden, experts});
  add(Op::kMoe, {hidden, width, experts, top_k});

  add(Op::kAddRmsNorm, {hidden});
  add(Op::kSoftmax, {experts});
  add(Op::kSoftmax, {config.vocab});

  add(Op::kTopK, {experts, top_k});
  add(Op::kCombine, {hidden, top_k});
  return shapes;
}

Shape parse_shape(Op op, std::string_view text) {
  const Form form = form_of(op);
  const auto refuse = [&](std::string_view why) {
    return InputError("bad shape '{}': {} takes {}, such as {}{}", text, name_of(op), form.dimensions,
                      shape_text(form.defaults.back()), why);
  };
  Shape shape;
  double volume = 1;
  for (size_t start = 0; start <= text.size();) {
    const std::string_view part = text.substr(start, text.find('x', start) - start);
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), shape.emplace_back());
    if (error != std::errc() || end != part.data() + part.size() || shape.back() == 0 ||
        shape.back() > kMaxDimension)
      throw refuse(fmt::format(", each from 1 to {}", kMaxDimension));
    volume *= static_cast<double>(shape.back());
    start += part.size() + 1;
  }
  if (shape.size() != form.defaults[0].size()) throw refuse("");
  if (volume > kMaxVolume) throw refuse(", with a product of at most 2^36");
  if ((op == Op::kMoe || op == Op::kTopK) && shape.back() > shape[shape.size() - 2])
    throw refuse(", with TOP_K at most EXPERTS");
  if (op == Op::kGroupedMatmul && shape[2] < 2) throw refuse(", with at least 2 EXPERTS");
  if (op == Op::kAttention && (shape[0] % shape[1] != 0 || shape[3] < 2 || shape[3] > kMaxRows))
    throw refuse(fmt::format(", with HEADS a multiple of KV_HEADS, and KEYS from 2 to {}", kMaxRows));
  return shape;
}

Dtype parse_dtype(std::string_view what, std::string_view text) {
  return static_cast<Dtype>(
      parse_name(what, text, spellings("f32", "bf16", "f16", "float32", "bfloat16", "float16")) % 3);
}

Check parse_skip(std::string_view text) {
  const auto check = parse_enum<Check>("check", text);
  if (check <= Check::kRows || check >= Check::kBounds)
    throw InputError("the check '{}' cannot be skipped", name_of(check));
  return check;
}

}  // namespace cobatch::kernel
