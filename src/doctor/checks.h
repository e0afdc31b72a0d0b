#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace unstall {

enum class Health : std::uint8_t { ok, warning, failure };

/// docs/runbook.md has an entry for each code.
struct Check {
  std::string code;
  Health health = Health::ok;
  std::string message;
  std::string remedy;
};

using Checks = std::vector<Check>;

inline std::string_view to_string(Health health) {
  return health == Health::ok ? "ok" : health == Health::warning ? "warning" : "failure";
}

inline bool any_failed(const Checks& checks) {
  return std::any_of(checks.begin(), checks.end(), [](const Check& check) { return check.health == Health::failure; });
}

/// The driver, the cards, CUPTI and the counters. Gives the driver's CUDA version, or 0.
int check_machine(Checks& checks);
void check_settings(Checks& checks);

struct LibraryOptions {
  std::vector<std::string> command;
  std::vector<std::string> forbidden;
  bool run = false;
};

/// Throws CannotRun where there is no such command.
void check_libraries(const LibraryOptions& options, int driver_version, Checks& checks);

}  // namespace unstall
