#include "cli/quantities.h"

#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/text.h"

namespace unstall {

std::optional<Nanos> parse_duration(std::string_view text, Nanos unit) {
  constexpr double kYear = 365 * 24 * 3600e9;
  double value = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc()) return std::nullopt;
  const std::string_view suffix = text.substr(static_cast<std::size_t>(rest - text.data()));
  const std::array<std::pair<std::string_view, Nanos>, 8> units = {{{"", unit},
                                                                    {"ns", 1},
                                                                    {"us", kMicrosecond},
                                                                    {"ms", kMillisecond},
                                                                    {"s", kSecond},
                                                                    {"m", 60 * kSecond},
                                                                    {"min", 60 * kSecond},
                                                                    {"h", 3600 * kSecond}}};
  for (const auto& [name, size] : units) {
    const double time = value * static_cast<double>(size);
    if (suffix == name && time >= 0 && time <= kYear) return std::llround(time);
  }
  return std::nullopt;
}

std::optional<Bytes> parse_size(std::string_view text) {
  double value = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const std::string suffix = lowercase(text.substr(static_cast<std::size_t>(rest - text.data())));
  const std::size_t power = is_any(suffix, {"", "b"}) ? 0 : std::string_view("kmgt").find(suffix.front()) + 1;
  const bool known = power == 0 ? is_any(suffix, {"", "b"}) : is_any(suffix.substr(1), {"", "b", "ib"});
  value *= std::pow(1024.0, static_cast<double>(power));
  if (error != std::errc() || !known || !(value >= 0 && value <= std::pow(1024.0, 5))) return std::nullopt;
  return static_cast<Bytes>(value);
}

}  // namespace unstall
