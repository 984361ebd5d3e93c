#include "harness/checks/kernel/orders.h"

#include <algorithm>
#include <cmath>

#include "harness/checks/kernel/sum_tree.h"

namespace cobatch::kernel {
namespace {

constexpr size_t kMaxProbedValues = size_t{1} << 25;
constexpr size_t kMaxProbeCalls = 8192;
constexpr size_t kMaxProbeCost = 20'000'000'000;

struct TooCostly : std::exception {};

// The values of a probe. A count must be exact in the output's dtype, so the ones are counted a window at a
// time. f16 needs its whole range to set the huge terms far enough above the ones.
struct Scale {
  float factor;
  float one;
  float huge;
  size_t window;
};

Scale scale_of(Dtype dtype) {
  if (dtype == Dtype::kF16) return {0x1p12F, 0x1p-24F, 0x1p15F, 1024};
  return {1, 1, 0x1p100F, dtype == Dtype::kBf16 ? 256U : 1U << 24};
}

// Asks one sum many questions. Columns that add in the same order each take one, so a call answers many.
class Prober {
 public:
  Prober(Rig& rig, const Spot& spot, const SumLayout& layout)
      : rig_(rig),
        spot_(spot),
        layout_(layout),
        scale_(scale_of(rig.call().dtype)),
        terms_(rig.problem().traits().terms),
        outputs_(rig.output(spot.row).size()),
        calls_left_(
            std::min(kMaxProbeCalls, kMaxProbeCost / ((spot.batch.rows + 4) * rig.problem().traits().cost))) {
    if (terms_ * outputs_ > kMaxProbedValues) throw TooCostly();
    values_.resize(terms_ * outputs_);
    const Tensor& tensor = rig.call().tensors[layout.terms];
    saved_.assign(tensor.at(layout.first), tensor.at(layout.first + values_.size()));
  }
  Prober(const Prober&) = delete;
  Prober& operator=(const Prober&) = delete;
  ~Prober() {
    std::ranges::copy(saved_, rig_.call().tensors[layout_.terms].at(layout_.first));
    rig_.stage().weights_changed();
  }

  std::optional<SumTree> recover() {
    find_like_columns();
    return SumTree::recover(terms_, [&](std::span<const TermPair> pairs) { return meet(pairs); });
  }

  // Whether plain additions in this order give the bits that the kernel gave.
  bool confirms(const SumTree& tree) const {
    return std::ranges::all_of(trials_, [&](const Trial& trial) {
      float sum = tree.add_up(trial.terms) * scale_.factor;
      alignas(float) std::byte rounded[sizeof(float)];
      store({&sum, 1}, rig_.call().dtype, rounded);
      load(rounded, rig_.call().dtype, {&sum, 1});
      return sum == trial.sum;
    });
  }

 private:
  struct Trial {
    std::vector<float> terms;
    float sum = 0;
  };

  float& term(size_t column, size_t index) {
    return values_[column * layout_.output_stride + index * layout_.term_stride];
  }

  std::vector<float> launch() {
    if (calls_left_-- == 0) throw TooCostly();
    rig_.prepare(spot_.batch);
    const Tensor& factors = rig_.call().tensors[layout_.factors];
    factors.write(0, std::vector<float>(factors.dims[0] * factors.row_size(), scale_.factor));
    rig_.call().tensors[layout_.terms].write(layout_.first, values_);
    rig_.stage().weights_changed();
    rig_.launch();
    return rig_.output(spot_.row);
  }

  void find_like_columns() {
    constexpr size_t kTrials = 6;
    columns_.resize(outputs_);
    std::iota(columns_.begin(), columns_.end(), 0);
    for (size_t seed = 0; seed < kTrials; ++seed) {
      std::vector<float> terms(terms_);
      draw_wide(Random(seed), rig_.call().dtype == Dtype::kF16 ? -14 : -24, 0, terms);
      for (float& value : terms) value = widen(to_operand(value));
      Pairing(terms_).make_opposite(terms);
      for (size_t column = 0; column < outputs_; ++column) {
        for (size_t i = 0; i < terms_; ++i) term(column, i) = terms[i];
      }
      const std::vector<float> sums = launch();
      std::erase_if(columns_,
                    [&](size_t column) { return bits_of(sums[column]) != bits_of(sums[spot_.column]); });
      trials_.push_back({std::move(terms), sums[spot_.column]});
    }
  }

  std::vector<size_t> meet(std::span<const TermPair> pairs) {
    const size_t windows = ceil_div(terms_, scale_.window);
    const size_t questions = pairs.size() * windows;
    if (ceil_div(questions, columns_.size()) > calls_left_) throw TooCostly();
    std::vector<size_t> sizes(pairs.size(), terms_);
    for (size_t first = 0; first < questions; first += columns_.size()) {
      const size_t count = std::min(columns_.size(), questions - first);
      for (size_t i = 0; i < count; ++i) {
        const size_t start = (first + i) % windows * scale_.window;
        for (size_t t = 0; t < terms_; ++t)
          term(columns_[i], t) = t >= start && t < start + scale_.window ? scale_.one : 0;
        term(columns_[i], pairs[(first + i) / windows].first) = scale_.huge;
        term(columns_[i], pairs[(first + i) / windows].second) = -scale_.huge;
      }
      const std::vector<float> sums = launch();
      for (size_t i = 0; i < count; ++i) {
        const float kept = sums[columns_[i]] / (scale_.factor * scale_.one);
        size_t& size = sizes[(first + i) / windows];
        const bool is_count = kept >= 0 && kept <= static_cast<float>(size) && kept == std::floor(kept);
        size = is_count ? size - static_cast<size_t>(kept) : 0;  // no tree has a sum of no terms
      }
    }
    return sizes;
  }

  Rig& rig_;
  Spot spot_;
  SumLayout layout_;
  Scale scale_;
  size_t terms_;
  size_t outputs_;
  size_t calls_left_;
  std::vector<float> values_;  // the terms of all the row's sums, as the tensor holds them
  std::vector<std::byte> saved_;
  std::vector<size_t> columns_;
  std::vector<Trial> trials_;
};

}  // namespace

std::vector<std::string> describe_orders(Rig& rig, const Spot& one, const Spot& other) {
  std::vector<std::string> words;
  std::vector<SumTree> trees;
  for (const Spot& spot : {one, other}) {
    rig.prepare(spot.batch);
    const std::optional<SumLayout> layout = rig.problem().sum_layout(rig.call(), spot.row);
    if (!layout) return {};
    try {
      Prober prober(rig, spot, *layout);
      std::optional<SumTree> tree = prober.recover();
      words.push_back(tree ? tree->describe() : "no fixed order was found");
      if (!tree) continue;
      if (!prober.confirms(*tree)) words.back() += " (but not by plain fp32 additions)";
      trees.push_back(std::move(*tree));
    } catch (const TooCostly&) {
      words.emplace_back("too costly to recover at this shape");
    }
  }
  if (trees.size() == 2 && words[0] == words[1])
    words[1] = trees[0].same_as(trees[1]) ? "the same order, so something else rounds differently"
                                          : "the same outline, with some terms in other places";
  return words;
}

}  // namespace cobatch::kernel
