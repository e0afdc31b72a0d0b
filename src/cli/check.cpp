#include <unistd.h>

#include <algorithm>

#include "base/errors.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "render/terminal.h"

namespace unstall {

int run_check(const ReadOptions& options, const GateLimits& limits, const std::string& baseline) {
  if (!limits.step && !limits.p99 && !limits.regression_percent && limits.forbidden.empty()) {
    throw UsageError("there is nothing to check; give --max-step-ms, --max-p99-ms, --max-regression or --forbid");
  }
  ReportOptions analysis = options.report;
  analysis.search = !limits.forbidden.empty();
  const Report report = make_report(load_with_progress(options.traces, options.load), analysis);
  analysis.search = false;
  const Report before =
      baseline.empty() ? Report() : make_report(load_with_progress({baseline}, options.load), analysis);
  const std::vector<GateResult> results = apply_gate(report, &before, limits);
  print_result(draw_gate(results, Screen::of(STDOUT_FILENO)));
  say_warnings(report.warnings);
  return std::all_of(results.begin(), results.end(), [](const GateResult& result) { return result.passed; })
             ? kFine
             : kCheckFailed;
}

}  // namespace unstall
