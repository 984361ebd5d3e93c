#pragma once

#include <string>
#include <vector>

#include "harness/cli/common.h"
#include "harness/record/record.h"

namespace cobatch {

struct ReportArguments {
  std::string json, junit, markdown, csv, html;
};
void add_report_options(Command& command, ReportArguments& arguments);

// Everything that run and report print and write.
class Reports {
 public:
  // Checks that the files can be written, and that none is another of them or one of `inputs`.
  Reports(const ReportArguments& arguments, const std::vector<std::string>& inputs);

  static void print(std::span<const Result> scenario);

  // Prints the summary and writes the files. Under GitHub Actions it also annotates, and adds to the step
  // summary.
  Exit finish(const Record& record) const;

 private:
  std::vector<std::pair<Output, std::string (*)(const Record&)>> outputs_;
};

// As print_result, for text that holds users' words: GitHub Actions must not read commands in it.
void print_guarded(const std::string& text);

}  // namespace cobatch
