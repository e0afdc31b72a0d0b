#include <unistd.h>

#include <filesystem>

#include "base/errors.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "render/json.h"
#include "render/terminal.h"

namespace unstall {
namespace {

Report read_report(const ReadOptions& options) {
  return make_report(load_with_progress(options.traces, options.load), options.report);
}

}  // namespace

void require_output(const ReadOptions& options) {
  for (const std::string& trace : options.traces) {
    if (std::error_code ignored; std::filesystem::equivalent(trace, options.output, ignored))
      throw UsageError(options.output + " is the trace itself; choose another file to write");
  }
  require_writable(options.output);
}

std::string report_text(const ReadOptions& options, int descriptor) {
  std::string arguments;
  for (const std::string& trace : options.traces) arguments += (arguments.empty() ? "" : " ") + shell_word(trace);
  return draw_report(read_report(options), arguments + options.repeated, Screen::of(descriptor), options.report.all);
}

int run_report(const ReadOptions& options) {
  print_result(options.json ? to_json_text(read_report(options)) : report_text(options, STDOUT_FILENO));
  return kFine;
}

}  // namespace unstall
