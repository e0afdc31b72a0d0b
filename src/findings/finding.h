#pragma once

#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/fix.h"
#include "trace/events.h"

namespace unstall {

constexpr std::array<std::string_view, 13> kFindingKinds = {
    "tiny-kernels",  "blocking-sync", "host-gap",  "pageable-copy", "false-serialization", "first-use", "watchdog",
    "low-occupancy", "partial-wave",  "long-tail", "alloc-churn",   "vram-pressure",       "straggler"};

/// Findings are listed in this order, and within a rank by their total time.
enum class Urgency : std::uint8_t { hazard, saving, start_up, bound };

struct Evidence {
  std::string key;
  std::variant<std::int64_t, double, std::string, std::vector<std::string>, std::vector<double>> value;
};

struct Finding {
  std::string kind;
  Urgency urgency = Urgency::saving;
  std::string range;
  std::string kernel;
  std::string source;
  Nanos saving = 0;  // for each step
  Nanos once = 0;
  std::optional<Fix> fix;
  std::string summary;  // what was seen, in a sentence
  std::string advice;
  std::vector<Evidence> evidence;
};

}  // namespace unstall
