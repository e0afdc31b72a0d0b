#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace unstall {

/// In the order in which fixes are applied together: each sees what the earlier ones left.
enum class FixKind : std::uint8_t {
  prewarm,
  pool,
  pin,
  no_sync,
  offload_host,
  speedup,
  occupancy,
  balance,
  fuse,
  graph,
  connections,
  non_blocking,
};

/// Written NAME[=VALUE][@TARGET]. The target is a range or a kernel; without one the fix applies everywhere.
struct Fix {
  FixKind kind = FixKind::prewarm;
  std::string target;
  std::optional<double> value;

  /// Throws UsageError.
  static Fix parse(std::string_view text);
  std::string text() const;
  bool targets_kernel() const { return kind >= FixKind::speedup && kind <= FixKind::balance; }
  bool operator==(const Fix&) const = default;
};

std::vector<std::string> fix_names();

}  // namespace unstall
