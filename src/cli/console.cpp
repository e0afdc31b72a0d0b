#include "cli/console.h"

#include <fmt/core.h>
#include <unistd.h>

#include <future>
#include <system_error>

#include "base/units.h"

namespace unstall {

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write the result");
  }
}

void say_warnings(const Warnings& warnings) {
  for (const Warning& warning : warnings.list()) say(fmt::format("warning (×{}): {}", warning.count, warning.message));
}

Trace load_with_progress(const std::vector<std::string>& paths, LoadOptions options) {
  using namespace std::chrono_literals;
  constexpr std::size_t kBarWidth = 30;
  if (isatty(STDERR_FILENO) == 0) return load_trace(paths, options);
  Progress progress;
  options.progress = &progress;
  std::future<Trace> trace = std::async(std::launch::async, [&] { return load_trace(paths, options); });
  if (trace.wait_for(500ms) == std::future_status::ready) return trace.get();
  do {
    const double share = std::min(ratio(progress.done.load(), progress.total.load()), 1.0);
    const std::string bar(static_cast<std::size_t>(share * kBarWidth), '#');
    fmt::print(stderr, "\rReading [{:<{}}] {:3.0f}%  {:<10}", bar, kBarWidth, 100 * share,
               bytes_text(static_cast<double>(progress.done)));
  } while (trace.wait_for(100ms) != std::future_status::ready);
  fmt::print(stderr, "\r{:60}\r", "");
  return trace.get();
}

}  // namespace unstall
