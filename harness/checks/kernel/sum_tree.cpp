#include "harness/checks/kernel/sum_tree.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <numeric>

#include "engine/base/text.h"
#include "engine/numerics/random.h"

namespace cobatch::kernel {

// Each round asks where a pivot meets the rest of its group. That gives the pivot's path, and splits the rest
// into the groups that join it. A random pivot keeps the rounds few, whichever way a chain runs.
std::optional<SumTree> SumTree::recover(size_t terms,
                                        FunctionRef<std::vector<size_t>(std::span<const TermPair>)> meet) {
  SumTree tree(terms);
  tree.nodes_[terms].size = SIZE_MAX;
  std::vector<Unsorted> groups{{terms, std::vector<size_t>(terms)}};
  std::iota(groups[0].terms.begin(), groups[0].terms.end(), 0);
  while (!groups.empty()) {
    std::vector<TermPair> pairs;
    for (auto& [parent, members] : groups) {
      std::swap(members[0], members[Random(parent).below(members.size(), members.size())]);
      for (size_t i = 1; i < members.size(); ++i) pairs.emplace_back(members[0], members[i]);
    }
    const std::vector<size_t> sizes = meet(pairs);
    std::span<const size_t> left = sizes;
    std::vector<Unsorted> next;
    for (const Unsorted& group : groups) {
      if (!tree.climb(group, left, next)) return std::nullopt;
      left = left.subspan(group.terms.size() - 1);
    }
    groups = std::move(next);
  }
  tree.finish();
  return tree;
}

void SumTree::attach(size_t child, size_t parent) {
  nodes_[child].parent = parent;
  nodes_[parent].children.push_back(child);
}

bool SumTree::climb(const Unsorted& group, std::span<const size_t> sizes, std::vector<Unsorted>& next) {
  std::map<size_t, std::vector<size_t>> joining;
  for (size_t i = 1; i < group.terms.size(); ++i) joining[sizes[i - 1]].push_back(group.terms[i]);
  size_t top = group.terms[0];
  for (auto& [size, terms] : joining) {
    size_t parent = group.parent;  // if it adds more than two things at once, as a tensor core does
    if (size != nodes_[parent].size) {
      if (size != nodes_[top].size + terms.size()) return false;
      parent = nodes_.size();
      nodes_.push_back({.size = size});
      attach(std::exchange(top, parent), parent);
    }
    next.push_back({parent, std::move(terms)});
  }
  attach(top, group.parent);
  return true;
}

void SumTree::finish() {
  upward_.resize(nodes_.size());
  std::iota(upward_.begin(), upward_.end(), 0);
  std::ranges::sort(upward_, {}, [&](size_t index) { return nodes_[index].size; });
  upward_.pop_back();
  for (const size_t index : upward_) {
    Node& node = nodes_[index];
    node.lowest = index;
    node.highest = index < terms_ ? index : 0;
    size_t sums = 0;
    for (const size_t child : node.children) {
      node.lowest = std::min(node.lowest, nodes_[child].lowest);
      node.highest = std::max(node.highest, nodes_[child].highest);
      node.is_chain &= nodes_[child].is_chain;
      node.lanes += nodes_[child].lanes;
      node.joins = std::max(node.joins, nodes_[child].joins);
      sums += child < terms_ ? 0 : 1;
    }
    node.is_chain &= sums <= 1;
    node.joins += sums > 1 ? 1 : 0;
    if (node.is_chain && node.size > 1) node.lanes = 1;
  }
}

std::string SumTree::describe_chain(const Node& chain) const {
  if (chain.children.size() > 2) {
    const Node& earlier = nodes_[std::ranges::max(chain.children)];
    return fmt::format("one chain of {} terms at a time",
                       std::max(chain.children.size(), earlier.children.size()) - (earlier.size > 1 ? 1 : 0));
  }
  if (chain.size <= 2) return "one chain";
  const size_t last = std::ranges::min(chain.children);
  if (last == chain.highest) return "one chain";
  if (last == chain.lowest) return "one chain backwards";
  return last + 1 == chain.highest && last % 2 == 0 ? "one chain (odd index first)"
                                                    : "one chain out of order";
}

// A block is the first partial sum above term 0 that is more than a part of a chain and has no gaps.
std::string SumTree::describe() const {
  const size_t root = upward_.back();
  const auto is_block = [&](const Node& node) {
    return node.size == node.highest - node.lowest + 1 && node.size > 1 && !nodes_[node.parent].is_chain;
  };
  size_t index = 0;
  while (index != root && !is_block(nodes_[index])) index = nodes_[index].parent;
  const Node& block = nodes_[index];
  size_t later_blocks = 0;  // on the way to the root
  for (; index != root; index = nodes_[index].parent)
    later_blocks += nodes_[nodes_[index].parent].lanes > nodes_[index].lanes ? 1 : 0;
  const bool in_a_tree = later_blocks + 1 < terms_ / block.size;
  if (block.size <= 3 && later_blocks > 0 && in_a_tree) return "a pairwise tree";

  std::string text = block.is_chain ? describe_chain(block) : fmt::format("{} lanes", block.lanes);
  if (block.lanes > 2) text += block.joins + 1 == block.lanes ? ", then a chain" : ", then a tree";
  if (block.size == terms_) return text;
  if (later_blocks == 0) return text + ", then a tail of " + counted(terms_ - block.size, "term");
  return fmt::format("{}{} in blocks of {}{}", text, block.lanes > 2 ? "," : "", block.size,
                     in_a_tree ? ", joined by a tree" : "");
}

float SumTree::add_up(std::span<const float> terms) const {
  std::vector<float> sums(terms.begin(), terms.end());
  sums.resize(nodes_.size());
  for (const size_t index : upward_) {
    if (index < terms_) continue;
    double sum = 0;  // rounding twice changes no sum of two floats
    for (const size_t child : nodes_[index].children) sum += sums[child];
    sums[index] = static_cast<float>(sum);
  }
  return sums[upward_.back()];
}

// The pivots depend on the answers alone, so equal orders give equal nodes.
bool SumTree::same_as(const SumTree& other) const {
  return std::ranges::equal(nodes_, other.nodes_, {}, &Node::parent, &Node::parent);
}

}  // namespace cobatch::kernel
