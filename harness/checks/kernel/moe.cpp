// A fused MoE layer has three sums in a row, and each kind of output exposes one of them.
#include <algorithm>
#include <cmath>

#include "harness/checks/kernel/problem.h"

namespace cobatch::kernel {
namespace {

class Moe final : public Problem {
 public:
  Moe(Call call, const Shape& shape)
      : Problem(std::move(call), {.cost = 3 * shape[0] * shape[1] * shape[3],
                                  .terms = shape[0] + shape[1] + shape[3],
                                  .witnesses = 8,
                                  .has_products = true,
                                  .has_experts = shape[2] > shape[3]}),
        hidden_(shape[0]),
        width_(shape[1]),
        experts_(shape[2]),
        top_k_(shape[3]),
        inputs_(hidden_),
        units_(width_) {}

  void fill_weights(const std::vector<Tensor>& tensors) const override {
    for (size_t expert = 0; expert < experts_; ++expert) {
      fill_up(tensors[1], expert);
      fill_down(tensors[2], expert);
    }
  }

  void lay_out(std::vector<Member>& members, Stage& stage) override {
    lay_rows(0, members, stage);
    lay_rows(4, members, stage);
    auto* ids = stage.place(3, members.size()).as<int32_t>();
    std::vector<int32_t> open;
    for (const Member& member : members) {
      // The crowd's experts are the first ones. Other rows keep off as many of them as they can.
      const size_t first = member.route == Member::Route::kAway ? std::min(top_k_, experts_ - top_k_) : 0;
      open.resize(member.route == Member::Route::kCrowded ? top_k_ : experts_ - first);
      std::iota(open.begin(), open.end(), first);
      for (size_t i = 0; i < top_k_; ++i) {
        std::swap(open[i], open[i + Random(member.id).below(i, open.size() - i)]);
        *ids++ = open[i];
      }
    }
  }

  std::vector<Exact> expect(const Call& call, size_t row) const override {
    const std::vector<Tensor>& t = call.tensors;
    const std::vector<float> x = t[0].row(row);
    std::vector<Exact> y(hidden_);
    std::vector<Exact> units(width_);
    for (size_t slot = row * top_k_; slot < (row + 1) * top_k_; ++slot) {
      const size_t expert = t[3].as<uint32_t>()[slot];
      for (size_t unit = 0; unit < width_; ++unit) {
        const Exact gate = exact_dot(x, t[1].read((2 * expert * width_ + unit) * hidden_, hidden_));
        const Exact up = exact_dot(x, t[1].read(((2 * expert + 1) * width_ + unit) * hidden_, hidden_));
        const double silu = gate.value / (1 + std::exp(-gate.value));
        units[unit] = {silu * up.value, std::abs(silu * up.value) + std::abs(up.value) * gate.spread +
                                            (std::abs(silu) + gate.spread / 64) * up.spread};
      }
      for (size_t i = 0; i < hidden_; ++i) {
        const std::vector<float> down = t[2].read((expert * hidden_ + i) * width_, width_);
        for (size_t unit = 0; unit < width_; ++unit) {
          const double weight = static_cast<double>(down[unit]) * t[4].as<float>()[slot];
          y[i].value += weight * units[unit].value;
          y[i].spread += weight * weight * units[unit].spread * units[unit].spread;
        }
      }
    }
    for (Exact& output : y) output.spread = std::sqrt(output.spread);
    return y;
  }

 private:
  // The two units of a pair are twins. The up product of a noise unit cancels, and a common unit is the same
  // in every expert.
  static bool is_noise(size_t rank) { return rank / 2 % 4 == 0; }
  static bool is_common(size_t rank) { return rank / 2 % 4 == 1; }

  void fill_up(const Tensor& up, size_t expert) const {
    const int scale = -static_cast<int>(std::bit_width(hidden_)) / 2;
    std::vector<float> values(hidden_);
    for (size_t rank = 0; rank < width_; ++rank) {
      for (const size_t half : {0, 1}) {
        draw_wide(Random(is_common(rank) ? experts_ : expert).fork("up").fork(rank / 2).fork(half), scale - 7,
                  scale, values);
        if (half == 1 && is_noise(rank)) inputs_.make_equal(values);
        up.write(((2 * expert + half) * width_ + units_.position(rank)) * hidden_, values);
      }
    }
  }

  void fill_down(const Tensor& down, size_t expert) const {
    enum Kind : uint8_t { kShowsDown, kShowsUp, kShowsCombine, kPlain };
    std::vector<float> values(width_);
    for (size_t output = 0; output < hidden_; ++output) {
      const auto kind = static_cast<Kind>(output % 4);
      draw_wide(Random(kind == kShowsCombine ? experts_ : expert).fork("down").fork(output), -7, 0, values);
      if (kind == kShowsDown) units_.make_opposite(values);
      constexpr float kShares[] = {1, -1, 0x1p-18F};  // of the same value, so that experts cancel each other
      const float share = kShares[Random(expert).below(output, 3)];
      for (size_t rank = 0; rank < width_; ++rank) {
        float& value = values[units_.position(rank)];
        if (kind == kShowsUp && !is_noise(rank)) value = 0;
        if (kind == kShowsCombine) value *= is_common(rank) ? share : 0;
      }
      down.write((expert * hidden_ + output) * width_, values);
    }
  }

  void draw_row(size_t tensor, size_t id, Random random, std::span<float> values) const override {
    if (tensor == 4) {
      for (size_t i = 0; i < top_k_; ++i) values[i] = random.unit(is_plain(id) ? i : 0);
      return;
    }
    draw_wide(random, -5, 2, values);
    if (!is_plain(id)) inputs_.make_opposite(values);
  }

  size_t hidden_;
  size_t width_;
  size_t experts_;
  size_t top_k_;
  Pairing inputs_;
  Pairing units_;
};

}  // namespace

std::unique_ptr<Problem> make_moe(Dtype dtype, const Shape& shape) {
  const size_t hidden = shape[0];
  return std::make_unique<Moe>(Call{Op::kMoe,
                                    dtype,
                                    {{"x", Role::kInput, dtype, {0, hidden}},
                                     {"up", Role::kWeights, dtype, {shape[2], 2 * shape[1], hidden}},
                                     {"down", Role::kWeights, dtype, {shape[2], hidden, shape[1]}},
                                     {"ids", Role::kInput, Dtype::kI32, {0, shape[3]}},
                                     {"gates", Role::kInput, Dtype::kF32, {0, shape[3]}},
                                     {"y", Role::kOutput, dtype, {0, hidden}}}},
                               shape);
}

}  // namespace cobatch::kernel
