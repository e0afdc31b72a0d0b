#include "output/prometheus/metrics.h"

#include <fmt/core.h>

#include "base/statistics.h"
#include "base/text.h"

namespace unstall {
namespace {

std::string labels_of(const StepLog& log) {
  std::string program;
  for (const char c : printable(log.program)) program.append(c == '\\' || c == '"' ? "\\" : "").push_back(c);
  return fmt::format(R"(program="{}",pid="{}"{})", program, log.pid,
                     log.rank ? fmt::format(R"(,rank="{}")", *log.rank) : "");
}

}  // namespace

std::string metrics_text(const std::vector<StepLog>& logs, std::size_t traces) {
  std::string text;
  const auto family = [&](std::string_view name, std::string_view type, std::string_view help) {
    text += fmt::format("{0}{1} {2}\n# TYPE unstall_{1} {3}\n", kMetricsStart, name, help, type);
  };
  const auto sample = [&](std::string_view name, const StepLog& log, const std::string& label, auto value) {
    text += fmt::format("unstall_{}{{{}{}}} {}\n", name, labels_of(log), label, value);
  };
  family("step_seconds", "summary", "The time of a step. Quantiles are of the latest 4096.");
  for (const StepLog& log : logs) {
    if (log.count == 0) continue;
    for (const double share : {0.5, 0.9, 0.99, 1.0})
      sample("step_seconds", log, fmt::format(R"(,quantile="{}")", share), ratio(quantile(log.times, share), kSecond));
    sample("step_seconds_sum", log, "", ratio(log.total, kSecond));
    sample("step_seconds_count", log, "", log.count);
  }
  family("slow_steps_total", "counter", "Steps that were slow or missed their frame.");
  for (const StepLog& log : logs) {
    // A counter that first appears at 1 shows no increase.
    std::map<std::string, std::uint64_t> causes = log.slow_steps;
    for (const char* cause : {"gpu", "code-load", "allocation", "driver-call", "garbage-collection", "host-blocked",
                              "host-busy", "cpu-wait", "unknown"})
      causes.try_emplace(cause, 0);
    for (const auto& [cause, count] : causes) sample("slow_steps_total", log, ",cause=\"" + cause + '"', count);
  }
  family("vram_bytes", "gauge", "Device memory that the process has allocated, without the driver's own.");
  for (const StepLog& log : logs) sample("vram_bytes", log, "", log.vram);
  family("vram_peak_bytes", "gauge", "The most of that so far.");
  for (const StepLog& log : logs) sample("vram_peak_bytes", log, "", log.peak_vram);
  family("launches_total", "counter", "Launches of kernels and graphs.");
  for (const StepLog& log : logs) sample("launches_total", log, "", log.launches);
  family("traces_total", "counter", "Traces that were written.");
  return text + fmt::format("unstall_traces_total {}\n", traces);
}

}  // namespace unstall
