#include <fmt/format.h>

#include "harness/report/columns.h"
#include "harness/report/formats.h"

namespace cobatch {
namespace {

// A spreadsheet would run text that starts like a formula, so that gets an apostrophe.
std::string csv_text(std::string_view text) {
  const std::string plain = printable(text);
  const size_t first = plain.find_first_not_of(' ');
  const bool formula =
      first != std::string::npos && std::string_view("=+-@").find(plain[first]) != std::string_view::npos;
  std::string cell = formula ? "\"'" : "\"";
  for (const char letter : plain) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

}  // namespace

std::string render_csv(const Record& record) {
  std::string out =
      "scenario,title,engine,model,verdict,cause,depth,passed,cases,differing,skipped,answers_changed,"
      "distinct_answers,"
      "wanted,dropped,drop_rate,policy,factor,hash,answer_hash,failures,partial,target,sight\r\n";
  for (const Result& result : record.results) {
    const SweepRow sweep = result.sweep.value_or(SweepRow{});
    out +=
        fmt::format("{},{},{},{},{},{},{},{},", csv_text(result.scenario), csv_text(result.title),
                    csv_text(result.engine), csv_text(result.model), verdict_text(result),
                    result.causes.empty() ? "" : causes_text(result), name_of(result.depth), result.passed);
    out += fmt::format("{},{},{},{},{},", result.cases_run, result.cases_differing, result.cases_skipped,
                       result.answers_changed, result.distinct_answers);
    out += result.load
               ? fmt::format("{},{},{},", result.load->wanted, result.load->dropped, result.load->drop_rate)
               : ",,,";
    out += fmt::format("{},{},{},{},{},{},{},{}\r\n", csv_text(sweep.policy),
                       sweep.factor ? fmt::format("{}", *sweep.factor) : "", csv_text(result.hash),
                       csv_text(result.answer_hash), csv_text(failure_text(result)), record.partial,
                       name_of(result.target), name_of(result.sight));
  }
  return out;
}

}  // namespace cobatch
