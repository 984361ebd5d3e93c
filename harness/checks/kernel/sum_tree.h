// The order of a sum, recovered from outside by the method of FPRev. Let all terms be one, but for a huge
// positive and a huge negative term. Every one that joins either of them before they meet is lost, so the
// result tells the size of the smallest partial sum that holds both.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/function_ref.h"

namespace cobatch::kernel {

using TermPair = std::pair<size_t, size_t>;

class SumTree {
 public:
  // `meet` gives, for each pair, the number of terms in the smallest partial sum that holds both. There is no
  // tree if its answers fit none.
  static std::optional<SumTree> recover(size_t terms,
                                        FunctionRef<std::vector<size_t>(std::span<const TermPair>)> meet);

  // Such as "16 lanes, then a tree" or "one chain in blocks of 384".
  std::string describe() const;

  // By fp32 additions.
  float add_up(std::span<const float> terms) const;

  bool same_as(const SumTree& other) const;

 private:
  struct Node {
    size_t size = 1;
    size_t parent = 0;
    std::vector<size_t> children{};

    // Set by finish.
    size_t lowest = 0;  // of its terms
    size_t highest = 0;
    bool is_chain = true;  // every addition in it takes in a single term
    size_t lanes = 0;      // its chains of two terms or more
    size_t joins = 0;      // the most additions of one chain to another that a term goes through
  };

  struct Unsorted {
    size_t parent;
    std::vector<size_t> terms;  // the pivot first
  };

  explicit SumTree(size_t terms) : terms_(terms), nodes_(terms + 1) {}

  void attach(size_t child, size_t parent);
  bool climb(const Unsorted& group, std::span<const size_t> sizes, std::vector<Unsorted>& next);
  void finish();
  std::string describe_chain(const Node& chain) const;

  size_t terms_;
  std::vector<Node> nodes_;     // the terms, then one that stands above the root, then the partial sums
  std::vector<size_t> upward_;  // children before parents, so the root is last
};

}  // namespace cobatch::kernel
