// What `probe` and `doctor` found.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "render/terminal.h"

namespace unstall {
namespace {

std::string bar(double value, double top, int width) {
  std::string text;
  for (long i = std::lround(width * std::min(ratio(value, top), 1.0)); i > 0; --i) text += "█";
  return text.empty() && value > 0 ? "▏" : text;
}

void draw_concurrency(const Card& card, Page& page) {
  const std::vector<ConcurrencyRun>& runs = card.concurrency->runs;
  page.end_line().add("Kernels at once", Style::strong).add(", by streams × the kernels that each queues").end_line();
  page.add("  connections", Style::faint);
  for (const ConcurrencyRun& run : runs) {
    if (run.connections == runs.front().connections)
      page.add(fmt::format("{:>7}", fmt::format("{}×{}", run.streams, run.kernels_each)), Style::faint);
  }
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const ConcurrencyRun& run = runs[i];
    if (i == 0 || run.connections != runs[i - 1].connections) {
      page.end_line().add(fmt::format("{} {:>11}", run.connections == card.concurrency->current_connections ? '>' : ' ',
                                      run.connections == 0 ? "default" : std::to_string(run.connections)));
    }
    page.add(fmt::format("{:>7}", run.at_once), run.at_once < run.streams ? Style::warning : Style::plain);
  }
  page.end_line().paragraph(card.concurrency_verdict(), 2);
}

void draw_latency(const Card& card, Page& page) {
  page.end_line().add("Latency", Style::strong).add(" of one load, in cycles").end_line();
  page.add(fmt::format("{:>11}{:>7}{:22}{:>7}", "buffer", "VRAM", "", "host"), Style::faint).end_line();
  double vram_top = 0;
  double host_top = 0;
  for (const LatencyPoint& point : card.latency)
    vram_top = std::max(vram_top, point.vram_cycles), host_top = std::max(host_top, point.host_cycles);
  for (const LatencyPoint& point : card.latency) {
    page.add(fmt::format("{:>11}{:>7.0f} ", bytes_text(point.bytes), point.vram_cycles))
        .add(bar(point.vram_cycles, vram_top, 20), Style::good, 21);
    if (point.host_cycles > 0)
      page.add(fmt::format("{:>7.0f} ", point.host_cycles)).add(bar(point.host_cycles, host_top, 12), Style::warning);
    page.end_line();
  }
  page.paragraph(card.latency_verdict(), 2);
}

void draw_link(const Card& card, Page& page) {
  page.end_line().add("Link", Style::strong).add(", in GB/s").end_line();
  double top = 0;
  for (const auto& [name, rate] : card.link->named()) top = std::max(top, rate);
  for (const auto& [name, rate] : card.link->named())
    page.add(fmt::format("  {:<26}{:>6.1f} ", name, rate)).add(bar(rate, top, 24), Style::good).end_line();
  page.paragraph(card.link_verdict(), 2);
}

}  // namespace

std::string draw_card(const Card& card, const Screen& screen) {
  Page page(screen);
  page.add(card.name, Style::strong)
      .add(fmt::format("   compute capability {}.{}", card.major, card.minor), Style::faint)
      .end_line();
  if (card.concurrency) draw_concurrency(card, page);
  if (!card.latency.empty()) draw_latency(card, page);
  if (card.link) draw_link(card, page);
  return page.text();
}

std::string draw_checks(const Checks& checks, const Screen& screen) {
  constexpr std::array kStyles = {Style::good, Style::warning, Style::bad};
  Page page(screen);
  for (const Check& check : checks) {
    page.add(to_string(check.health), kStyles.at(static_cast<std::size_t>(check.health)), 9);
    page.add(check.code + ": ", Style::strong).add(check.message).end_line();
    if (!check.remedy.empty()) page.paragraph("Remedy: " + check.remedy + ".", 9);
  }
  return page.text();
}

}  // namespace unstall
