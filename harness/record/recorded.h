// The file of accepted results that stands beside a scenario.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/record/change.h"

namespace cobatch {

constexpr int kRecordedFormat = 1;

class Recorded {
 public:
  // NAME.toml has NAME.hashes.
  static std::filesystem::path path_for(const std::filesystem::path& scenario);
  static Recorded parse(std::string_view text, const std::string& origin);
  static std::optional<Recorded> read_beside(const std::filesystem::path& scenario);

  // Bits that the contract makes portable are always kept. Others are kept only under a `hardware` label.
  void accept(const Result& result, const std::string& hardware);

  // Drops engines that the scenario no longer has, and puts the rest in its order.
  void keep_only(const std::vector<std::string>& engines);

  // Adds a failure to the result for each mismatch. Without `all_cases`, its verdict says nothing.
  void check(Result& result, const std::string& hardware, bool all_cases, bool bits_required) const;

  std::string text() const;

 private:
  struct Entry {
    std::string engine;
    Verdict verdict = Verdict::kInvariant;
    std::vector<Cause> causes;
    std::map<std::string, Bits> bits;  // by hardware label; portable ones have none
  };

  std::vector<Entry> entries_;
};

}  // namespace cobatch
