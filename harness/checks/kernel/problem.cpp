#include "harness/checks/kernel/problem.h"

#include <algorithm>
#include <cstring>
#include <limits>

namespace cobatch::kernel {
namespace {

void spoil(Content content, Dtype dtype, std::span<float> values) {
  using Limits = std::numeric_limits<float>;
  const float large = dtype == Dtype::kF16 ? 0x1p10F : 0x1p20F;
  for (float& value : values) {
    if (content == Content::kZeros) value = 0;
    if (content == Content::kTies) value = 1;
    if (content == Content::kOutliers) value *= large;
    if (content == Content::kNan) value = Limits::quiet_NaN();
    if (content == Content::kInfinity) value = std::copysign(Limits::infinity(), value);
  }
}

}  // namespace

void Problem::lay_out(std::vector<Member>& members, Stage& stage) {
  for (size_t i = 0; i < call_.tensors.size(); ++i) {
    const Role role = call_.tensors[i].role;
    if (role == Role::kInput || role == Role::kInPlace) lay_rows(i, members, stage);
  }
}

void Problem::lay_rows(size_t tensor, const std::vector<Member>& members, Stage& stage) {
  const Tensor& target = stage.place(tensor, members.size());
  // Gate weights stay sound whatever the neighbours hold, as a router would leave them.
  const bool spared = !is_float(target.dtype) || target.name == "gates";
  for (size_t row = 0; row < members.size(); ++row)
    copy_rows(tensor, members[row].id, 1, spared ? Content::kOrdinary : members[row].content, target, row);
}

void Problem::copy_rows(size_t tensor, size_t id, size_t count, Content content, const Tensor& target,
                        size_t row) {
  const size_t width = target.row_size();
  const size_t row_bytes = width * size_of(target.dtype);
  std::vector<std::byte>& pool = pools_[tensor];
  if (pool.empty()) {
    pool.resize(period(tensor) * row_bytes);
    std::vector<float> values(width);
    for (size_t i = 0; i < period(tensor); ++i) {
      draw_row(tensor, i, Random(tensor).fork(i), values);
      store(values, target.dtype, &pool[i * row_bytes]);
    }
  }
  std::byte* out = target.at(row * width);
  for (size_t left = count * row_bytes, from = id * row_bytes % pool.size(); left > 0; from = 0) {
    const size_t bytes = std::min(left, pool.size() - from);
    std::memcpy(out, &pool[from], bytes);
    out += bytes;
    left -= bytes;
  }
  if (content == Content::kOrdinary || content == Content::kCopies) return;
  std::vector<float> values = target.read(row * width, count * width);
  spoil(content, target.dtype, values);
  target.write(row * width, values);
}

}  // namespace cobatch::kernel
