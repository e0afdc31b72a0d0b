#include <unistd.h>

#include "base/errors.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "render/json.h"
#include "render/terminal.h"

namespace unstall {

int run_whatif(const ReadOptions& options, const std::vector<std::string>& fixes) {
  std::vector<Fix> parsed;
  parsed.reserve(fixes.size());
  for (const std::string& fix : fixes) parsed.push_back(Fix::parse(fix));
  const Trace trace = load_with_progress(options.traces, options.load);
  const Process* process = focus_process(trace, options.report);
  if (process == nullptr) throw UsageError("the trace has no GPU work, so no fix matches anything");
  const Prediction prediction = predict(Model(*process, options.report.model), parsed);
  print_result(options.json ? to_json_text(prediction, trace.warnings)
                            : draw_prediction(prediction, Screen::of(STDOUT_FILENO)));
  if (!options.json) say_warnings(trace.warnings);
  return kFine;
}

}  // namespace unstall
