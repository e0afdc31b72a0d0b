#include "findings/units.h"

#include <fmt/core.h>

#include <cmath>

namespace unstall {
namespace {

std::string three_digits(double value, std::string_view unit) {
  const double size = std::abs(value);
  return fmt::format("{:.{}f} {}", value, size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2, unit);
}

}  // namespace

std::string time_text(Nanos time) {
  const double ms = to_ms(time);
  if (std::abs(ms) >= 999.5) return three_digits(ms / 1e3, "s");
  if (std::abs(ms) >= 0.1) return three_digits(ms, "ms");
  return time == 0 ? "0 ms" : fmt::format("{:.{}f} µs", ms * 1e3, std::abs(ms) >= 0.01 ? 0 : 1);
}

std::string bytes_text(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  for (const std::string_view unit : {"KiB", "MiB", "GiB"}) {
    if ((bytes /= 1024) < 1024) return three_digits(bytes, unit);
  }
  return three_digits(bytes / 1024, "TiB");
}

std::string percent_text(double share) {
  return fmt::format("{:.{}f}%", 100 * share, std::abs(share) < 0.01 && share != 0 ? 1 : 0);
}

std::string count_text(double count, std::string_view one, std::string_view many) {
  const bool whole = count >= 10 || (count >= 0.95 && std::abs(count - std::round(count)) < 0.05) || count == 0;
  return fmt::format("{:.{}f} {}", count,
                     whole         ? 0
                     : count < 0.1 ? 2
                                   : 1,
                     whole && std::round(count) == 1 ? one : many);
}

}  // namespace unstall
