#include "harness/report/charts.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "engine/base/text.h"
#include "harness/report/escape.h"

namespace cobatch {
namespace {

constexpr double kPlotWidth = 360;
constexpr double kPlotHeight = 120;
constexpr double kMargin = 44;  // left of a plot, for its labels

std::string figure(std::string_view caption, std::string_view body, std::string_view legend) {
  return fmt::format("<figure><figcaption>{}</figcaption>{}<p class=legend>{}</p></figure>\n", caption, body,
                     legend);
}

// The plot's top left corner is (0, 0).
std::string plot(std::string_view label, double height, std::string_view shapes) {
  return fmt::format(R"(<svg role=img aria-label="{}" viewBox="{} -12 {} {:.0f}">{}</svg>)", label, -kMargin,
                     kPlotWidth + kMargin + 12, height + 32, shapes);
}

std::string label_at(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor, text);
}

std::string box(double x, double y, double width, double height, std::string_view style) {
  return fmt::format(R"(<rect class="{}" x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}"/>)", style, x,
                     y, width, height);
}

// Steps of the golden angle keep neighbouring numbers apart in colour.
std::string swatch(size_t result) {
  if (result == 0) return "<i class=same>=</i>";
  return fmt::format("<i style=\"--hue:{}\">{}</i>", (result * 137 + 240) % 360, result);
}

std::string grid_cell(const std::set<size_t>& results) {
  constexpr size_t kShown = 6;
  std::string cell = "<td>";
  for (auto result = results.begin();
       result != std::next(results.begin(), static_cast<ptrdiff_t>(std::min(kShown, results.size())));
       ++result)
    cell += swatch(*result);
  return cell + (results.size() > kShown ? fmt::format(" +{}", results.size() - kShown) : "");
}

// Bars above `line` are marked only if it is a limit.
template <class Count>
std::string bars(std::string_view name, const std::vector<Count>& counts, double line, bool is_limit) {
  constexpr size_t kMaxBars = 128;  // beyond that, a bar shows the largest of several experts
  const size_t step = ceil_div(counts.size(), kMaxBars);
  const double top = std::max({1.0, line, static_cast<double>(std::ranges::max(counts))});
  const double width = kPlotWidth / static_cast<double>(ceil_div(counts.size(), step));
  const auto y = [&](double value) { return kPlotHeight * (1 - value / top); };
  std::string shapes;
  double x = 0;
  for (size_t first = 0; first < counts.size(); first += step, x += width) {
    const auto value = static_cast<double>(
        std::ranges::max(std::span(counts).subspan(first, std::min(step, counts.size() - first))));
    shapes += box(x, y(value), width * 0.85, kPlotHeight - y(value), "bar");
    if (is_limit && value > line) shapes += box(x, y(value), width * 0.85, y(line) - y(value), "differs");
  }
  shapes += fmt::format(R"(<path class="limit" d="M0 {:.1f}H{}"/>)", y(line), kPlotWidth);
  shapes += label_at(-5, y(line) + 4, "end", fmt::format("{:.0f}", line));
  if (y(line) > 12) shapes += label_at(-5, 4, "end", fmt::format("{:.0f}", top));
  shapes += label_at(0, kPlotHeight + 14, "start", "expert 0") +
            label_at(kPlotWidth, kPlotHeight + 14, "end", std::to_string(counts.size() - 1));
  return plot(name, kPlotHeight, shapes);
}

using Curves = std::map<std::string, std::map<double, double>>;  // by name, then by factor

std::string curves_figure(std::string_view caption, const Curves& curves) {
  std::set<double> factors;
  double top = 0.01;
  for (const auto& [name, curve] : curves) {
    for (const auto& [factor, value] : curve) {
      factors.insert(factor);
      top = std::max(top, value);
    }
  }
  if (factors.size() < 2) return "";
  const auto x = [&](double factor) {
    return kPlotWidth * (factor - *factors.begin()) / (*factors.rbegin() - *factors.begin());
  };
  std::string shapes = fmt::format(R"(<path class="axis" d="M0 0V{}H{}"/>)", kPlotHeight, kPlotWidth);
  shapes +=
      label_at(-5, 4, "end", fmt::format("{:.0f}%", 100 * top)) + label_at(-5, kPlotHeight + 4, "end", "0");
  double taken = -kPlotWidth;
  for (const double factor : factors) {
    if (x(factor) - taken >= 26)
      shapes += label_at(taken = x(factor), kPlotHeight + 15, "middle", fmt::format("{}", factor));
  }
  std::string legend;
  size_t hue = 210;
  for (const auto& [name, curve] : curves) {
    std::string points;
    for (const auto& [factor, value] : curve)
      points += fmt::format("{:.1f},{:.1f} ", x(factor), kPlotHeight * (1 - value / top));
    shapes += fmt::format(R"(<polyline style="--hue:{}" points="{}"/>)", hue, points);
    legend += fmt::format("<span><b style=\"--hue:{}\"></b>{}</span> ", hue, xml_text(name));
    hue = (hue + 137) % 360;
  }
  return figure(caption, plot(caption, kPlotHeight, shapes), legend);
}

}  // namespace

std::string grid_figure(const Result& result) {
  constexpr size_t kMaxSide = 24;
  const auto sizes = std::ranges::find(result.axes, "batch_size", &AxisRow::name);
  const auto positions = std::ranges::find(result.axes, "position", &AxisRow::name);
  if (sizes == result.axes.end() || positions == result.axes.end() || result.cases_run == 0) return "";
  std::map<std::pair<size_t, size_t>, std::set<size_t>> cells;
  for (const CaseRow& row : result.cases) {
    const int size = row.at[sizes - result.axes.begin()];
    if (size >= 0 && !row.skipped)
      cells[{size, std::max(0, row.at[positions - result.axes.begin()])}].insert(row.result);
  }
  const size_t columns = std::min(kMaxSide, positions->values.size());
  const size_t rows = std::min(kMaxSide, sizes->values.size());
  std::string table = "<div class=scroll><table class=grid><tr><th>batch";
  for (size_t position = 0; position < columns; ++position)
    table += "<th>" + xml_text(positions->values[position]);
  for (size_t size = 0; size < rows; ++size) {
    table += "<tr><th>" + xml_text(sizes->values[size]);
    for (size_t position = 0; position < columns; ++position) table += grid_cell(cells[{size, position}]);
  }
  const bool cut = rows < sizes->values.size() || columns < positions->values.size();
  return figure("Results by batch size and position", table + "</table></div>",
                fmt::format("Equal numbers are equal bits; = is as alone.{}",
                            cut ? " Only the first 24 values of an axis are shown." : ""));
}

std::string spread_figure(const Finding& finding) {
  if (finding.spread.empty() || finding.spread[0].empty() || finding.spread_step == 0) return "";
  const double width = kPlotWidth / static_cast<double>(finding.spread[0].size());
  const double height = std::clamp(kPlotHeight / static_cast<double>(finding.spread.size()), 3.0, 22.0);
  const auto column_of = [&](size_t position) {
    return width * static_cast<double>(position - position % finding.spread_step) /
           static_cast<double>(finding.spread_step);
  };
  std::string shapes;
  double y = 0;
  for (const std::string& row : finding.spread) {
    for (size_t start = 0, end = 0; start < row.size(); start = end) {
      end = std::min(row.size(), row.find_first_not_of(row[start], start));
      if (row[start] != ' ')
        shapes += box(width * static_cast<double>(start), y, width * static_cast<double>(end - start),
                      height * 0.9, row[start] == '#' ? "differs" : "equal");
    }
    const auto layer = &row - finding.spread.data();
    const bool last = &row == &finding.spread.back();
    if (last || layer == 0 || height >= 12)
      shapes += label_at(-5, y + height / 2 + 3, "end", last ? "logits" : fmt::format("layer {}", layer));
    y += height;
  }
  shapes += box(column_of(finding.position),
                height * static_cast<double>(finding.point.layer.value_or(finding.spread.size() - 1)), width,
                height * 0.9, "start");
  const double answer = column_of(finding.prompt_length);
  shapes += fmt::format(R"(<path class="limit" d="M{:.1f} -4V{:.1f}"/>)", answer, y + 4);
  shapes += label_at(answer - 3, y + 14, "end", "prompt") +
            (answer < kPlotWidth - 40 ? label_at(answer + 3, y + 14, "start", "answer") : "");
  return figure("Where it starts and how it spreads", plot("layers by tokens", y, shapes),
                "Tokens run left to right. Red differs, and the frame is the first. Blank has nothing to "
                "compare with.");
}

std::string answers_figure(const Finding& finding) {
  constexpr size_t kBefore = 6;
  constexpr size_t kShown = 16;
  if (finding.expected_answer == finding.answer) return "";
  const size_t parting =
      std::ranges::mismatch(finding.expected_answer, finding.answer).in1 - finding.expected_answer.begin();
  const size_t first = parting - std::min(parting, kBefore);
  const auto row = [&](std::string_view name, const std::vector<Token>& tokens) {
    std::string cells = fmt::format("<tr><th>{}{}", name, first > 0 ? "<td>…" : "");
    for (size_t i = first; i < std::min(tokens.size(), first + kShown); ++i) {
      cells +=
          i == parting ? fmt::format("<td><mark>{}</mark>", tokens[i]) : fmt::format("<td>{}", tokens[i]);
    }
    return cells + (tokens.size() > first + kShown ? "<td>…" : "");
  };
  const std::string rows = row(finding.cause ? "alone" : "one run", finding.expected_answer) +
                           row(finding.cause ? "batched" : "another", finding.answer);
  return figure("The two answers", "<div class=scroll><table class=answers>" + rows + "</table></div>",
                fmt::format("Token ids. They part at token {}.", parting));
}

std::string demand_figure(const Finding& finding) {
  if (finding.demand.empty()) return "";
  return figure("Expert load against the capacity line",
                bars("bids by expert", finding.demand, static_cast<double>(finding.slots), true),
                fmt::format("Bids in the step where it starts, for {} each. Red is turned away.",
                            counted(finding.slots, "slot")));
}

std::string load_figure(const Result& result) {
  if (!result.load) return "";
  const auto& layers = result.load->tokens_per_expert;
  const auto busiest = std::ranges::max_element(
      layers, {}, [](const auto& counts) { return counts.empty() ? 0 : 1 + std::ranges::max(counts); });
  if (busiest == layers.end() || busiest->empty()) return "";
  const double mean =
      std::reduce(busiest->begin(), busiest->end(), 0.0) / static_cast<double>(busiest->size());
  return figure(fmt::format("Tokens per expert in layer {}", busiest - layers.begin()),
                bars("tokens by expert", *busiest, mean, false),
                fmt::format("Over all cases; the line is the mean. Balance loss {:.3f}, z-loss {:.2f}.",
                            result.load->balance_loss, result.load->z_loss));
}

std::string sweep_figures(std::span<const Result> results) {
  Curves dropped;
  Curves changed;
  for (const Result& result : results) {
    if (!result.sweep || !result.sweep->factor) continue;
    for (const Rate& rate : result.rates) {
      const auto ratio = [](uint64_t part, uint64_t whole) {
        return static_cast<double>(part) / static_cast<double>(std::max<uint64_t>(whole, 1));
      };
      const std::string name =
          fmt::format("{}, {} (line {})", result.sweep->policy, rate.neighbours, result.line);
      dropped[name][*result.sweep->factor] = ratio(rate.dropped, rate.wanted);
      changed[name][*result.sweep->factor] = ratio(rate.answers_changed, rate.cases);
    }
  }
  return curves_figure("Answers changed, by capacity factor", changed) +
         curves_figure("Dropped, by capacity factor", dropped);
}

}  // namespace cobatch
