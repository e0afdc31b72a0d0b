#pragma once

#include "findings/report.h"

namespace unstall {

struct GateLimits {
  std::optional<Nanos> step;
  std::optional<Nanos> p99;
  std::optional<double> regression_percent;
  std::vector<std::string> forbidden;
};

struct GateResult {
  bool passed = false;
  std::string text;
};

/// One result for each limit. `baseline` is needed only for a limit on regression. Every rank must keep the limits.
std::vector<GateResult> apply_gate(const Report& report, const Report* baseline, const GateLimits& limits);

}  // namespace unstall
