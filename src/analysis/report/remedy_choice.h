// Which of the remedies that `try` and `run --apply` know a report calls for.
#pragma once

#include "analysis/report/report.h"

namespace unstall {

struct RemedyProspect {
  double stake = 0;        // the share of the step that it might save; generous, since a trial decides
  std::vector<Fix> fixes;  // that stand for it in a replay
};

/// By the remedy's name. The report should list all findings, since a small one grows as others are fixed.
std::map<std::string, RemedyProspect> remedy_prospects(const Report& report);

/// Whether a remedy stands for one of the report's larger findings, in the framework that the program uses.
bool has_remedy(const Report& report);

}  // namespace unstall
