// The short outputs: whatif, diff and check.
#include <fmt/core.h>

#include "base/units.h"
#include "render/terminal.h"

namespace unstall {
namespace {

std::string change_text(Nanos before, Nanos after) {
  return before == 0 ? "new" : after == 0 ? "gone" : fmt::format("{:+.1f}%", 100 * ratio(after - before, before));
}

Style style_of(Verdict verdict) {
  return verdict == Verdict::faster ? Style::good : verdict == Verdict::slower ? Style::bad : Style::plain;
}

void draw_changes(std::string_view title, const std::vector<Change>& changes, Nanos smallest, Page& page) {
  constexpr std::size_t kMostRows = 6;
  std::size_t changed = 0;
  for (const Change& change : changes) {
    if (change.verdict == Verdict::noise || std::abs(change.after - change.before) < smallest || ++changed > kMostRows)
      continue;
    if (changed == 1) page.end_line().add(title, Style::strong).end_line();
    page.add(fmt::format("{:>10} → {:>9} ", time_text(change.before), time_text(change.after)));
    page.add(fmt::format("{:>8}  ", change_text(change.before, change.after)), style_of(change.verdict));
    const std::string counts = change.count_before == change.count_after
                                   ? ""
                                   : fmt::format("  ({} → {} launches)", change.count_before, change.count_after);
    page.add(keep_start(change.name, page.room() - std::min(page.room(), width_of(counts))))
        .add(counts, Style::faint)
        .end_line();
  }
  if (changed > kMostRows)
    page.add(fmt::format("  and {} more (--json)", changed - kMostRows), Style::faint).end_line();
}

}  // namespace

std::string draw_prediction(const Prediction& prediction, const Screen& screen) {
  Page page(screen);
  for (std::size_t i = 0; i < prediction.fixes.size(); ++i) {
    const std::string places = count_text(static_cast<double>(prediction.places[i]), "place", "places");
    page.add(keep_start(prediction.fixes[i].text(), page.room() - 30), Style::strong);
    page.add(fmt::format("  changes {} in {}", places,
                         count_text(static_cast<double>(prediction.steps), "step", "steps")),
             Style::faint)
        .end_line();
  }
  const auto row = [&](std::string_view label, Nanos before, Nanos after, Style style) {
    page.add(label, Style::plain, 26).add(fmt::format("{:>9} → ", time_text(before)));
    page.add(fmt::format("{:>9}  {}", time_text(after), change_text(before, after)), style).end_line();
  };
  page.end_line();
  row("Median step, as recorded", prediction.measured, prediction.predicted, Style::good);
  row("  with no recorder, about", prediction.measured_unrecorded, prediction.predicted_unrecorded, Style::plain);
  if (prediction.steps > 1) row("Slowest step", prediction.measured_max, prediction.predicted_max, Style::plain);
  if (prediction.bound)
    page.paragraph("This is the best case: it holds if the kernel's speed follows its number of resident warps.", 0,
                   Style::warning);
  return page.text();
}

std::string draw_comparison(const Comparison& comparison, const Screen& screen) {
  constexpr std::array<std::string_view, 4> kVerdicts = {"within noise", "faster", "slower",
                                                         "too few steps to tell from noise"};
  const Change& step = comparison.step;
  Page page(screen);
  page.add(fmt::format("Median step {} → {}: ", time_text(step.before), time_text(step.after)), Style::strong);
  page.add(
      fmt::format("{}, {}", change_text(step.before, step.after), kVerdicts[static_cast<std::size_t>(step.verdict)]),
      style_of(step.verdict));
  page.add(keep_start(fmt::format("   ({} and {} steps, noise ±{})", step.count_before, step.count_after,
                                  time_text(step.noise)),
                      page.room()),
           Style::faint)
      .end_line();
  const Nanos smallest = std::max(step.before, step.after) / 200;
  draw_changes("Host time by range", comparison.range_host, smallest, page);
  draw_changes("GPU time by range", comparison.range_gpu, smallest, page);
  draw_changes("GPU time by kernel", comparison.kernels, smallest, page);
  draw_warnings(comparison.warnings, 4, page);
  return page.text();
}

std::string draw_gate(const std::vector<GateResult>& results, const Screen& screen) {
  Page page(screen);
  for (const GateResult& result : results) {
    page.add(result.passed ? "ok" : "FAIL", result.passed ? Style::good : Style::bad, 6).add(result.text).end_line();
  }
  return page.text();
}

}  // namespace unstall
