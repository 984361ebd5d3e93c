#pragma once

#include <map>
#include <span>
#include <vector>

#include "engine/base/function_ref.h"
#include "harness/checks/kernel/rig.h"

namespace cobatch::kernel {

// Two calls that must give their common rows the same bits.
struct CallPair {
  Batch reference;
  Batch call;
};

// The smallest size above `good` and up to `bad` at which `fails` holds, if it holds from some size on.
size_t bisect(size_t good, size_t bad, FunctionRef<bool(size_t)> fails);

// Compares calls, and turns a difference into a finding.
class Comparer {
 public:
  Comparer(Rig& rig, std::vector<Finding>& findings) : rig_(rig), findings_(findings) {}

  // Reports the smallest size at which a pair differs, and returns whether there was one. A small call is
  // tried on several sets of rows, until `witnesses` rows have been compared.
  bool scan(Check check, std::string_view unit, std::span<const size_t> sizes, size_t witnesses,
            FunctionRef<CallPair(size_t)> pair_of);

  // For a pair that has differed. If either call disagrees with itself, that is reported instead.
  void report(Check check, size_t size, std::string_view unit, const CallPair& pair);

  bool found(Check check) const;

 private:
  struct Seen {
    Outcome outcome;
    std::vector<std::vector<float>> rows;
  };

  Seen see(const Batch& batch);
  void add(Check check, size_t size, std::string_view unit, const CallPair& pair, const Seen& one,
           const Seen& other);

  Rig& rig_;
  std::vector<Finding>& findings_;
  std::map<Batch, Outcome> references_;
};

}  // namespace cobatch::kernel
