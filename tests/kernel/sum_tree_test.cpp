#include "harness/checks/kernel/sum_tree.h"

#include <functional>

#include "tests/support/catch.h"
#include "tests/support/draws.h"

namespace cobatch::kernel {
namespace {

using Terms = std::vector<float>;
using Sum = std::function<float(const Terms&)>;

std::optional<SumTree> recover(size_t count, const Sum& sum) {
  return SumTree::recover(count, [&](std::span<const TermPair> pairs) {
    std::vector<size_t> sizes;
    for (const auto& [one, other] : pairs) {
      Terms terms(count, 1);
      terms[one] = 0x1p100F;
      terms[other] = -0x1p100F;
      sizes.push_back(count - static_cast<size_t>(sum(terms)));
    }
    return sizes;
  });
}

float chain(const Terms& terms) {
  float sum = 0;
  for (const float term : terms) sum += term;
  return sum;
}

float pairwise(const Terms& terms) {
  if (terms.size() == 1) return terms[0];
  const auto middle = terms.begin() + std::ssize(terms) / 2;
  return pairwise({terms.begin(), middle}) + pairwise({middle, terms.end()});
}

Sum in_lanes(size_t lanes, const Sum& join) {
  return [=](const Terms& terms) {
    Terms sums(lanes);
    for (size_t i = 0; i < terms.size(); ++i) sums[i % lanes] += terms[i];
    return join(sums);
  };
}

Sum in_blocks(ptrdiff_t block, const Sum& inner, const Sum& join) {
  return [=](const Terms& terms) {
    Terms sums;
    for (ptrdiff_t start = 0; start < std::ssize(terms); start += block)
      sums.push_back(
          inner({terms.begin() + start, terms.begin() + std::min(start + block, std::ssize(terms))}));
    return join(sums);
  };
}

TEST_CASE("common orders get their usual names") {
  const auto name = [](const Sum& sum) { return recover(128, sum).value().describe(); };
  CHECK(name(chain) == "one chain");
  CHECK(name([](const Terms& terms) { return chain({terms.rbegin(), terms.rend()}); }) ==
        "one chain backwards");
  CHECK(name(pairwise) == "a pairwise tree");
  CHECK(name(in_lanes(16, pairwise)) == "16 lanes, then a tree");
  CHECK(name(in_lanes(4, chain)) == "4 lanes, then a chain");
  CHECK(name(in_blocks(48, chain, chain)) == "one chain in blocks of 48");
  CHECK(name(in_blocks(16, chain, pairwise)) == "one chain in blocks of 16, joined by a tree");
  CHECK(name(in_blocks(64, in_lanes(8, pairwise), chain)) == "8 lanes, then a tree, in blocks of 64");
  CHECK(name([](const Terms& terms) {
          Terms rest(terms.begin() + 119, terms.end());
          rest[0] = in_lanes(8, pairwise)({terms.begin(), terms.begin() + 120});
          return chain(rest);
        }) == "8 lanes, then a tree, then a tail of 8 terms");
}

TEST_CASE("a fused addition of several terms is one step") {
  const Sum fused = [](const Terms& terms) {
    float sum = 0;
    for (auto start = terms.begin(); start != terms.end(); start += 4) {
      Terms step(start, start + 4);
      step.push_back(sum);
      if (std::ranges::any_of(step, [](float term) { return std::abs(term) > 1e9F; }))
        std::erase_if(step, [](float term) { return std::abs(term) < 1e9F; });
      sum = chain(step);
    }
    return sum;
  };
  CHECK(recover(32, fused).value().describe() == "one chain of 4 terms at a time");
}

TEST_CASE("any tree is recovered to the bit") {
  const uint64_t seed = GENERATE(range(0, 40));
  CAPTURE(seed);
  const Sum sum = [=](Terms terms) {
    for (Draws draws(seed); terms.size() > 1; terms.pop_back()) {
      std::swap(terms[draws.between(0, terms.size() - 1)], terms.back());
      terms[draws.between(0, terms.size() - 2)] += terms.back();
    }
    return terms[0];
  };
  Draws draws(seed + 1000);
  const size_t count = draws.between(1, 60);
  const SumTree tree = recover(count, sum).value();
  for (int trial = 0; trial < 10; ++trial) {
    const Terms terms = draws.values(count);
    CHECK(bits_of(tree.add_up(terms)) == bits_of(sum(terms)));
  }
  CHECK(tree.same_as(recover(count, sum).value()));
  CHECK((count < 8 || !tree.same_as(recover(count, chain).value())));
}

TEST_CASE("an order that follows the values is no fixed order") {
  CHECK_FALSE(recover(32, [](Terms terms) {
                std::ranges::sort(terms, {}, [](float term) { return -std::abs(term); });
                return chain(terms);
              }).has_value());
}

}  // namespace
}  // namespace cobatch::kernel
