// JUnit XML and GitHub's annotations.
#include <fmt/core.h>

#include <algorithm>

#include "harness/report/columns.h"
#include "harness/report/escape.h"
#include "harness/report/formats.h"
#include "harness/report/terminal.h"

namespace cobatch {
namespace {

std::string junit_counts(std::span<const Result> results, size_t more_errors = 0) {
  const auto errors =
      std::ranges::count_if(results, [](const Result& result) { return result.error.has_value(); });
  return fmt::format(R"(tests="{}" failures="{}" errors="{}")", results.size() + more_errors,
                     std::ranges::count(results, false, &Result::passed) - errors, errors + more_errors);
}

std::string junit_case(const Result& result) {
  const std::string file = xml_text(result.scenario);
  const std::string text = xml_text(
      fmt::format("{}, cause {}\n{}", verdict_text(result), causes_text(result), render_details(result, {})),
      true);
  const char* element = result.passed ? "system-out" : result.error ? "error" : "failure";
  const std::string message =
      result.passed ? "" : fmt::format(R"( message="{}")", xml_text(failure_text(result)));
  return fmt::format(
      "    <testcase classname=\"{0}\" name=\"{0}: {1}\" file=\"{0}\" line=\"{2}\">\n      "
      "<{3}{4}>{5}</{3}>\n    </testcase>\n",
      file, xml_text(result.engine), result.line, element, message, text);
}

std::string command_text(std::string_view text, bool property) {
  std::string out;
  for (const char letter : text) {
    const bool special =
        letter == '%' || letter == '\r' || letter == '\n' || (property && (letter == ':' || letter == ','));
    out += special ? fmt::format("%{:02X}", static_cast<int>(letter)) : std::string(1, letter);
  }
  return out;
}

}  // namespace

std::string render_junit(const Record& record) {
  std::string out =
      fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"cobatch\" {}>\n",
                  junit_counts(record.results, record.partial ? 1 : 0));
  for (const auto results : by_scenario(record.results)) {
    out +=
        fmt::format("  <testsuite name=\"{}\" {}>\n", xml_text(results[0].scenario), junit_counts(results));
    for (const Result& result : results) out += junit_case(result);
    out += "  </testsuite>\n";
  }
  if (record.partial) {
    out += fmt::format(
        "  <testsuite name=\"cobatch\" {0}>\n    <testcase classname=\"cobatch\" name=\"the whole suite "
        "ran\">\n"
        "      <error message=\"{1}\">{1}</error>\n    </testcase>\n  </testsuite>\n",
        junit_counts({}, 1), xml_text(summary(record)));
  }
  return out + "</testsuites>\n";
}

std::string render_annotations(const Record& record) {
  constexpr size_t kMaxErrors = 10;
  const size_t failed = std::ranges::count(record.results, false, &Result::passed);
  const bool summarise = record.partial || failed > kMaxErrors;
  std::string out =
      summarise ? fmt::format("::error title=cobatch::{}\n", command_text(summary(record), false)) : "";
  size_t shown = summarise ? 1 : 0;
  for (const Result& result : record.results) {
    if (result.passed || shown++ >= kMaxErrors) continue;
    out += fmt::format("::error file={},line={},title={}::{}\n", command_text(result.scenario, true),
                       result.line, command_text("cobatch: " + result.engine, true),
                       command_text(render_details(result, {}), false));
  }
  return out;
}

}  // namespace cobatch
