#pragma once

#include "findings/report.h"

namespace unstall {

struct Straggler {
  std::size_t index = 0;
  Finding finding;
};

/// A collective ends on all ranks together, so the rank that arrives last spends the least time in it.
/// `reports[i]` is that of `processes[i]`.
std::optional<Straggler> find_straggler(const std::vector<const Process*>& processes,
                                        const std::vector<ProcessReport>& reports, const ReportOptions& options);

}  // namespace unstall
