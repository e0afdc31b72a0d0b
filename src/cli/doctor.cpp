#include <unistd.h>

#include "base/errors.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "render/json.h"
#include "render/terminal.h"

namespace unstall {

int run_doctor(const LibraryOptions& options, bool json) {
  if (options.command.empty() && (options.run || !options.forbidden.empty()))
    throw UsageError("--forbid and --run need a command, after --");
  Checks checks;
  const int driver_version = check_machine(checks);
  check_settings(checks);
  try {
    if (!options.command.empty()) check_libraries(options, driver_version, checks);
  } catch (const CannotRun& error) {
    checks.push_back({"command", Health::failure, error.what(), "check its spelling, and the PATH"});
  }
  print_result(json ? to_json_text(checks) : draw_checks(checks, Screen::of(STDOUT_FILENO)));
  return any_failed(checks) ? kCheckFailed : kFine;
}

}  // namespace unstall
