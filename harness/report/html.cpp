// One page with no script and nothing to fetch.
#include <fmt/core.h>

#include <algorithm>

#include "engine/base/text.h"
#include "harness/report/charts.h"
#include "harness/report/columns.h"
#include "harness/report/escape.h"
#include "harness/report/formats.h"

namespace cobatch {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang=en><meta charset=utf-8><meta name=viewport content="width=device-width, initial-scale=1">
<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #fff; --panel: #f5f6f8; --ink: #1c2127; --soft: #59636e; --rule: #d8dde3;
  --good: #17733a; --warn: #8a5a00; --bad: #c62f32; --bar: #8fa8c4; --tint: 84%; --line: 42% }
@media (prefers-color-scheme: dark) {
  :root { --page: #12161b; --panel: #1b2129; --ink: #e4e9ee; --soft: #9aa6b2; --rule: #323b45;
    --good: #5fcf80; --warn: #e3b341; --bad: #f47067; --bar: #4f6b8a; --tint: 27%; --line: 64% } }
body { margin: 0 auto; padding: 1.5rem 1rem; max-width: 72rem; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; margin: 0 } h2 { font-size: 1.2rem; margin: 2.2rem 0 0 }
p { margin: .2rem 0 .8rem } .soft, .legend, dt, th { color: var(--soft) }
section { content-visibility: auto; contain-intrinsic-size: auto 30rem }
.scroll { overflow-x: auto } table { border-collapse: collapse; white-space: nowrap; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; text-align: left } th { font-weight: 500 } .right { text-align: right }
.rows { margin-bottom: 1rem } .rows tr { border-bottom: 1px solid var(--rule) }
.good { color: var(--good) } .warn { color: var(--warn) } .bad { color: var(--bad); font-weight: 600 }
details { background: var(--panel); border-radius: 8px; padding: .5rem .9rem; margin: .5rem 0 }
summary { cursor: pointer; font-weight: 600 }
dl { display: grid; grid-template-columns: 5rem minmax(0, 1fr); gap: .15rem .5rem } dd { margin: 0 } code { font-size: .85em }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr)); gap: .6rem 2rem }
figure { margin: 0; min-width: 0 } figcaption { font-weight: 600; margin-bottom: .3rem } .legend { font-size: .85em }
.legend span { display: inline-block; margin-right: .6rem }
.legend b { display: inline-block; width: 1rem; height: 3px; margin: 0 .3rem 3px 0; background: hsl(var(--hue) 65% var(--line)) }
.grid i { display: inline-block; min-width: 1.5rem; margin: 1px; border-radius: 4px; text-align: center;
  font-style: normal; background: hsl(var(--hue) 60% var(--tint)) } .grid .same { background: var(--rule) }
.answers td { padding: .2rem .3rem } mark { background: var(--bad); color: var(--page); padding: 0 .25rem; border-radius: 4px }
svg { width: 100%; max-width: 30rem } text { fill: var(--soft); font-size: 11px }
.bar { fill: var(--bar) } .differs { fill: var(--bad) } .equal { fill: var(--rule) }
.start { fill: none; stroke: var(--ink); stroke-width: 2 } .axis { fill: none; stroke: var(--soft) }
.limit { stroke: var(--ink); stroke-dasharray: 4 3 }
polyline { fill: none; stroke: hsl(var(--hue) 65% var(--line)); stroke-width: 2 }
</style>
)";

// Keeps a page quick to open, whatever the suite's size. Failures are served first.
constexpr size_t kMaxIllustrated = 200;

std::string html_table(const Table& table) {
  if (table.empty()) return "";
  std::string out = "<div class=scroll><table class=rows>";
  for (const std::vector<Cell>& row : table) {
    out += "\n<tr>";
    for (const Cell& cell : row) {
      const char* ink = cell.ink == Ink::kGreen    ? "good"
                        : cell.ink == Ink::kYellow ? "warn"
                        : cell.ink == Ink::kRed    ? "bad"
                                                   : "";
      const std::string style = cell.right_aligned ? "right" : ink;
      out += fmt::format("<{}{}>{}", &row == table.data() ? "th" : "td",
                         style.empty() ? "" : " class=" + style, xml_text(cell.text));
    }
  }
  return out + "</table></div>\n";
}

// So that a narrow screen shows it without scrolling.
Table status_first(Table table) {
  for (std::vector<Cell>& row : table) std::ranges::rotate(row, row.end() - 1);
  return table;
}

std::string describe_models(std::span<const Result> results) {
  std::vector<std::string> models;
  for (const Result& result : results) {
    const std::string_view origin = result.target != TargetKind::kEngine ? name_of(result.target)
                                    : result.seeded                      ? "seeded weights"
                                                                         : "checkpoint weights";
    std::string model =
        fmt::format("{} ({})", result.model.empty() ? "an unnamed model" : result.model, origin);
    if (std::ranges::count(models, model) == 0) models.push_back(std::move(model));
  }
  return join_words(models);
}

std::string html_figures(const std::string& figures) {
  return figures.empty() ? "" : "<div class=figures>" + figures + "</div>\n";
}

std::string html_details(const Result& result, bool open, bool illustrated) {
  std::string out = fmt::format("<details{}><summary>{} <span class=soft>{}</span></summary><dl>",
                                open ? " open" : "", xml_text(result.engine), verdict_text(result));
  for (const Note& note : details(result)) {
    const bool code = note.topic == "replay";
    out += fmt::format("<dt{}>{}<dd>{}{}{}", note.topic == "FAIL" ? " class=bad" : "", xml_text(note.topic),
                       code ? "<code>" : "", xml_text(note.text), code ? "</code>" : "");
  }
  out += "</dl>";
  if (illustrated) {
    std::string figures = grid_figure(result);
    for (const Finding& finding : result.findings)
      figures += spread_figure(finding) + answers_figure(finding) + demand_figure(finding);
    out += html_figures(figures + load_figure(result));
  }
  return out + "</details>\n";
}

}  // namespace

std::string render_html(const Record& record) {
  const size_t failed = std::ranges::count(record.results, false, &Result::passed);
  std::string out(kHead);
  out += fmt::format(
      "<title>cobatch: {0}</title>\n<h1>cobatch: <span class={1}>{0}</span></h1>\n<p class=soft>Version {2}, "
      "numerics {3}, {4}</p>\n",
      xml_text(summary(record)), failed > 0 || record.partial ? "bad" : "good", xml_text(record.version),
      record.numerics, xml_text(record.isa));
  size_t room[] = {kMaxIllustrated,
                   kMaxIllustrated - std::min(kMaxIllustrated, failed)};  // for failed and passed rows
  for (const auto results : by_scenario(record.results)) {
    const Result& first = results[0];
    out += fmt::format("<section><h2>{}</h2>\n<p class=soft>{} on {}</p>\n", xml_text(first.title),
                       xml_text(first.scenario), xml_text(describe_models(results)));
    out += html_table(status_first(verdict_table(results))) + html_figures(sweep_figures(results)) +
           html_table(sweep_table(results)) + html_table(dropless_table(results)) +
           html_table(rank_table(results));
    bool opened = false;
    for (const Result& result : results) {
      size_t& left = room[result.passed ? 1 : 0];
      if (left == 0 && !merits_details(result, results)) continue;
      const bool open = left > 0 && (!result.passed || (!opened && !result.findings.empty()));
      out += html_details(result, open, left > 0);
      opened = opened || open;
      left -= left > 0 ? 1 : 0;
    }
    out += "</section>\n";
  }
  return out;
}

}  // namespace cobatch
