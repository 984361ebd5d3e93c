#include "engine/model/tensors.h"

#include <algorithm>
#include <mutex>

#include "engine/base/error.h"

namespace cobatch {
namespace {

using Use = MatrixRequest::Use;

// A whole matrix as operands, read once, when it is first needed.
class LazyMatrix {
 public:
  LazyMatrix(RowReader read, size_t size) : read_(std::move(read)), size_(size) {}

  const std::vector<Bf16>& values() {
    const std::scoped_lock lock(mutex_);
    if (values_.empty()) {
      std::vector<Bf16> all(size_);
      read_(0, all);
      values_ = std::move(all);
    }
    return values_;
  }

 private:
  RowReader read_;
  size_t size_;
  std::mutex mutex_;
  std::vector<Bf16> values_;
};

}  // namespace

std::vector<float> Tensors::values(const TensorSpec& spec) {
  used_.insert(spec.name);
  vector_values_ += static_cast<double>(spec.size());
  return weights_.vector(spec);
}

TensorSpec Tensors::spec_of(const Part& part, size_t inputs, Role role, bool in_layer) const {
  const WeightFormat format = config_.quantisation.format;
  const bool fp8 = format.encoding == Encoding::kFp8 && role == Role::kMatrix && in_layer;
  return {part.name + ".weight", {part.outputs, inputs}, role, fp8 ? format : WeightFormat{}, false,
          part.stored_row};
}

WeightFormat Tensors::common_format(const std::vector<TensorSpec>& specs) const {
  const WeightFormat first = weights_.format(specs.front());
  const bool same =
      std::ranges::all_of(specs, [&](const TensorSpec& spec) { return weights_.format(spec) == first; });
  return same ? first : WeightFormat{};
}

RowReader Tensors::open(const TensorSpec& spec, WeightFormat format) {
  used_.insert(spec.name);
  RowReader read = weights_.matrix(spec);
  const WeightFormat own = weights_.format(spec);
  if (own == format) return read;
  if (format.coded())
    throw InputError("tensor '{}' is {}, unlike those of the layer's first expert", spec.name,
                     name_of(own.encoding));
  return expanded(std::move(read), own, spec.shape.back());
}

RowReader Tensors::open_joined(const std::vector<TensorSpec>& specs, WeightFormat format) {
  std::vector<std::pair<RowReader, size_t>> readers;
  readers.reserve(specs.size());
  for (const TensorSpec& spec : specs) readers.emplace_back(open(spec, format), spec.shape.front());
  return [readers = std::move(readers), words = format.row_words(specs[0].shape.back())](
             size_t first_row, std::span<Bf16> rows) {
    for (const auto& [read, outputs] : readers) {
      const size_t count = std::min(rows.size(), (outputs - std::min(outputs, first_row)) * words);
      if (count > 0) read(first_row, rows.first(count));
      rows = rows.subspan(count);
      first_row -= std::min(outputs, first_row);
    }
  };
}

std::unique_ptr<Matrix> Tensors::join(const std::vector<Part>& parts, size_t inputs, Role role,
                                      bool in_layer) {
  MatrixShape shape{0, inputs};
  std::vector<TensorSpec> specs;
  for (const Part& part : parts) {
    shape.outputs += part.outputs;
    specs.push_back(spec_of(part, inputs, role, in_layer));
  }
  const WeightFormat format = common_format(specs);
  const auto open_all = [&] {
    return MatrixSource{
        shape,
        [read = open_joined(specs, format)](size_t, size_t row, std::span<Bf16> rows) { read(row, rows); },
        format};
  };
  return keeper_.matrix(
      {shape, format, role == Role::kEmbedding ? Use::kEmbedding : Use::kProduct, 0, open_all});
}

Linear Tensors::linear(const std::vector<Part>& parts, size_t inputs, bool biased, Role role) {
  Linear result{join(parts, inputs, role), {}};
  if (!biased) return result;
  std::vector<float> bias;
  for (const Part& part : parts) {
    std::ranges::copy(values({part.name + ".bias", {part.outputs}, Role::kBias, {}, false, part.stored_row}),
                      std::back_inserter(bias));
  }
  result.bias = keep(bias);
  return result;
}

Linear Tensors::separate_experts(const std::string& block, const std::vector<std::string_view>& names,
                                 MatrixShape shape, size_t layer, std::span<const uint32_t> which) {
  const auto specs_of = [&](uint32_t expert) {
    const std::string start = config_.upcycled ? block : fmt::format("{}.{}", block, expert);
    std::vector<TensorSpec> specs;
    specs.reserve(names.size());
    for (const std::string_view name : names)
      specs.push_back(spec_of({fmt::format("{}.{}", start, name), shape.outputs / names.size()}, shape.inputs,
                              Role::kMatrix, true));
    for (TensorSpec& spec : specs) spec.format = config_.quantisation.format;
    return specs;
  };
  const WeightFormat format = common_format(specs_of(0));
  const auto open_all = [&] {
    std::vector<RowReader> readers;
    for (const uint32_t expert : which) readers.push_back(open_joined(specs_of(expert), format));
    return MatrixSource{shape,
                        [readers = std::move(readers)](size_t index, size_t row, std::span<Bf16> rows) {
                          readers[index](row, rows);
                        },
                        format};
  };
  return {keeper_.matrix({shape, format, Use::kExperts, layer, open_all}), {}};
}

Linear Tensors::stacked_experts(const std::string& name, bool gated, MatrixShape shape, size_t layer,
                                std::span<const uint32_t> which) {
  const ExpertLayout layout = config_.family->names.layout;
  const size_t outputs = shape.outputs;
  TensorSpec spec{name,
                  {config_.experts, outputs, shape.inputs},
                  Role::kMatrix,
                  config_.quantisation.format,
                  layout != ExpertLayout::kStacked};
  if (gated && layout == ExpertLayout::kAlternating) {
    spec.stored_row = [outputs](size_t row) {
      const size_t output = row % outputs;
      return row - output + output % (outputs / 2) * 2 + output / (outputs / 2);
    };
  }
  const WeightFormat format = weights_.format(spec);
  const auto open_all = [&] {
    return MatrixSource{
        shape,
        [read = open(spec, format), which, outputs](size_t index, size_t row, std::span<Bf16> rows) {
          read(which[index] * outputs + row, rows);
        },
        format};
  };
  Linear result{keeper_.matrix({shape, format, Use::kExperts, layer, open_all}), {}};
  if (!config_.family->biased_experts) return result;

  const std::vector<float> all =
      values({name + "_bias", {config_.experts, outputs}, Role::kBias, {}, false, spec.stored_row});
  std::vector<float> bias(which.size() * outputs);
  for (size_t i = 0; i < which.size() && !all.empty(); ++i)
    std::copy_n(&all[which[i] * outputs], outputs, &bias[i * outputs]);
  result.bias = keeper_.vector(bias, layer);
  return result;
}

FeedForward Tensors::experts(const std::string& prefix, size_t layer, std::span<const uint32_t> which) {
  const ExpertNames& names = config_.family->names;
  const std::string block = prefix + std::string(config_.upcycled ? names.dense : names.experts);
  const MatrixShape up{2 * config_.expert_width, config_.hidden, which.size()};
  const MatrixShape down{config_.hidden, config_.expert_width, which.size()};
  if (names.layout == ExpertLayout::kSeparate)
    return {separate_experts(block, {names.gate, names.up}, up, layer, which),
            separate_experts(block, {names.down}, down, layer, which)};
  return {stacked_experts(fmt::format("{}.{}", block, names.up), true, up, layer, which),
          stacked_experts(fmt::format("{}.{}", block, names.down), false, down, layer, which)};
}

void Tensors::split_latent(const std::string& name, Layer& layer) {
  const LatentConfig latent = config_.latent.value();
  const size_t head_values = (latent.still_dim + latent.value_dim) * latent.rank;
  const TensorSpec spec = spec_of({name, config_.heads * (latent.still_dim + latent.value_dim)}, latent.rank,
                                  Role::kMatrix, true);
  std::shared_ptr<LazyMatrix> whole;
  // Element `input` of a head's row `output` is at first + output * steps[0] + input * steps[1].
  const auto cut = [&](MatrixShape shape, size_t first, std::array<size_t, 2> steps) {
    const auto open_part = [&] {
      if (!whole) whole = std::make_shared<LazyMatrix>(open(spec, {}), spec.size());
      return MatrixSource{shape, [=](size_t head, size_t output, std::span<Bf16> rows) {
                            const Bf16* start =
                                &whole->values()[head * head_values + first + output * steps[0]];
                            for (size_t i = 0; i < rows.size(); ++i)
                              rows[i] = start[i / shape.inputs * steps[0] + i % shape.inputs * steps[1]];
                          }};
    };
    return keeper_.matrix({shape, {}, Use::kProduct, 0, open_part});
  };
  layer.absorb = cut({latent.rank, latent.still_dim, config_.heads}, 0, {1, latent.rank});
  layer.value_up =
      cut({latent.value_dim, latent.rank, config_.heads}, latent.still_dim * latent.rank, {latent.rank, 1});
}

}  // namespace cobatch
