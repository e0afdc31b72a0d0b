#include <unistd.h>

#include "base/errors.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "render/html.h"
#include "render/json.h"
#include "render/terminal.h"

namespace unstall {

int run_diff(const ReadOptions& options) {
  if (!options.output.empty()) require_output(options);
  const std::array<Trace, 2> traces = {load_with_progress({options.traces[0]}, options.load),
                                       load_with_progress({options.traces[1]}, options.load)};
  const auto model_of = [&](std::size_t side) {
    const Process* process = focus_process(traces[side], options.report);
    if (process == nullptr) throw UsageError(options.traces[side] + " has no GPU work to compare");
    return Model(*process, options.report.model);
  };
  const Model before = model_of(0);
  Comparison comparison = compare(before, model_of(1));
  for (const Trace& trace : traces) comparison.warnings.merge(trace.warnings);
  if (!options.output.empty()) write_page(options.output, comparison_page(comparison, title_of(options, " → ")));
  print_result(options.json ? to_json_text(comparison) : draw_comparison(comparison, Screen::of(STDOUT_FILENO)));
  return kFine;
}

}  // namespace unstall
