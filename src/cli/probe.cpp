#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "card/file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "probe/bench.h"
#include "render/html.h"
#include "render/terminal.h"

namespace unstall {
namespace {

Card obtain_card(const ProbeOptions& options) {
  const auto wants = [&](std::string_view part) {
    return options.parts.empty() || std::find(options.parts.begin(), options.parts.end(), part) != options.parts.end();
  };
  if (!options.saved.empty()) {
    Card card = read_card(options.saved);
    if (!wants("concurrency")) card.concurrency.reset();
    if (!wants("latency")) card.latency.clear();
    if (!wants("link")) card.link.reset();
    return card;
  }
  const Concurrency concurrency = wants("concurrency") ? probe::measure_concurrency(options.device) : Concurrency();
  const probe::Bench bench(options.device);
  Card card = bench.card();
  if (wants("concurrency")) card.concurrency = concurrency;
  if (wants("latency")) card.latency = probe::measure_latency(bench);
  if (wants("link")) card.link = probe::measure_link(bench);
  return card;
}

}  // namespace

int run_probe(const ProbeOptions& options) {
  if (!options.output.empty()) require_writable(options.output);
  if (!options.html.empty()) require_output({.traces = {options.saved}, .output = options.html});
  const Card card = obtain_card(options);
  if (!options.output.empty()) write_file(options.output, to_json_text(card));
  if (!options.html.empty()) write_page(options.html, card_page(card));
  print_result(options.json ? to_json_text(card) : draw_card(card, Screen::of(STDOUT_FILENO)));
  return kFine;
}

}  // namespace unstall
